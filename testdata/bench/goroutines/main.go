// Parks 10,000 goroutines ten calls deep, and then marks the meter that its argument names.
package main

import (
	"log"
	"os"
	"sync"
	"time"
)

//go:noinline
func parkHere(ready *sync.WaitGroup, never chan int) {
	ready.Done()
	<-never
}

//go:noinline
func descend(left int, ready *sync.WaitGroup, never chan int) {
	if left > 1 {
		descend(left-1, ready, never)
	}
	parkHere(ready, never)
}

func main() {
	var ready sync.WaitGroup
	never := make(chan int)
	for range 10_000 {
		ready.Add(1)
		go descend(10, &ready, never)
	}
	ready.Wait()
	meter, err := os.OpenFile(os.Args[1], os.O_WRONLY, 0)
	if err == nil {
		_, err = meter.Write([]byte{1})
	}
	if err != nil {
		log.Fatal(err)
	}
	time.Sleep(time.Hour)
}
