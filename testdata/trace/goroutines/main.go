// Goroutines calls one function from goroutines whose stacks grow, while the collector preempts them.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"sync"
)

//go:noinline
func descend(depth int) int {
	var frame [64]int
	frame[depth%len(frame)] = depth
	if depth == 1 {
		return 1
	}
	return descend(depth-1) + frame[depth%len(frame)]
}

func main() {
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				if descend(50) != 1275 {
					panic("a wrong sum")
				}
			})
		}
		runtime.GC()
		group.Wait()
		fmt.Println("done")
	}
}
