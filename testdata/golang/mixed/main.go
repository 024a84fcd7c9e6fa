// Mixed goes from Go to C and back, twice over, on one of Go's threads and on one of C's.
// At the bottom it waits, in C or in Go; with the argument "busy", it returns and starts again.
package main

/*
void c_descend(int depth);
void c_wait(void);
void c_start_thread(void);
*/
import "C"

import (
	"os"
	"runtime"
	"syscall"
)

var (
	busy    = len(os.Args) > 1 && os.Args[1] == "busy"
	arrived = make(chan int)
)

//export goDescend
func goDescend(depth C.int) {
	switch {
	case depth > 0:
		C.c_descend(depth - 1)
	case busy:
	case <-arrived == 0:
		C.c_wait()
	default:
		select {}
	}
}

//go:noinline
func enter() {
	for {
		C.c_descend(1)
	}
}

//export goMain
func goMain() {
	go enter()
	C.c_start_thread()
	if !busy {
		arrived <- 0
		arrived <- 0
		go enter()
		arrived <- 1
	}
	os.Stdout.WriteString("ready\n")
	for buffer := make([]byte, 1<<20); ; {
		if n, _ := syscall.Read(0, buffer); n <= 0 {
			return
		}
		os.Stdout.Write(buffer[:runtime.Stack(buffer, true)])
		os.Stdout.WriteString("end\n")
	}
}

func main() { goMain() }
