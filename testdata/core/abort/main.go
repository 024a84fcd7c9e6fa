// Abort dumps core from a panic, with another goroutine parked.
package main

import (
	"os"
	"runtime/debug"
)

func parked(started chan struct{}) {
	started <- struct{}{}
	select {}
}

func inner() { panic("on purpose") }

func outer() { inner() }

func main() {
	debug.SetTraceback("crash")
	_ = os.Stderr.Close()
	started := make(chan struct{})
	go parked(started)
	<-started
	outer()
}
