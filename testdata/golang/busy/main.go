// Busy runs a known chain of calls down to work that makes the runtime change stacks.
package main

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

var (
	sink  int
	kept  [64][]byte
	works = map[string]func(){"compute": compute, "allocate": allocate, "clock": clock, "grow": grow, "signal": raise, "yield": yield}
)

//go:noinline
func compute() {
	for i := 0; i < 100000; i++ {
		sink = sink*31 + i
	}
}

// A large allocation is made on the system stack.
//
//go:noinline
func allocate() {
	for i := range kept {
		kept[i] = make([]byte, 40000)
	}
}

//go:noinline
func clock() {
	for i := 0; i < 1000; i++ {
		sink += time.Now().Nanosecond()
	}
}

// Each new goroutine's stack is copied several times over.
//
//go:noinline
func grow() {
	done := make(chan int)
	go func() {
		outer(func() { deepen(200) })
		close(done)
	}()
	<-done
}

//go:noinline
func deepen(depth int) {
	var room [32]int
	if room[depth%32] = sink; depth > 0 {
		deepen(depth - 1)
	}
	sink += room[sink&31]
}

//go:noinline
func raise() { _ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGUSR1) }

//go:noinline
func yield() { runtime.Gosched() }

//go:noinline
func inner(work func()) { work() }

func middle(work func()) { inner(work) }

//go:noinline
func outer(work func()) { middle(work) }

func loop(work func()) {
	for {
		outer(work)
	}
}

// Each argument names the work of one goroutine.
func main() {
	signal.Notify(make(chan os.Signal), syscall.SIGUSR1)
	for _, name := range os.Args[1:] {
		go loop(works[name])
	}
	os.Stdout.WriteString("ready\n")
	_, _ = syscall.Read(0, make([]byte, 1))
}
