// Parked leaves goroutines waiting in many ways. For each line of input it prints its
// own runtime.Stack, and "end". An argument adds that many goroutines, all alike.
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
)

var never = make(chan int)

func innermost() { <-never }
func inlined()   { innermost() }

//go:noinline
func receive() { inlined() }

//go:noinline
func send(c chan int) { c <- 1 }

//go:noinline
func choose(other chan int) {
	select {
	case <-never:
	case <-other:
	}
}

//go:noinline
func lock(m *sync.Mutex) { m.Lock() }

//go:noinline
func recurse(depth int) {
	if depth == 0 {
		time.Sleep(time.Hour)
	}
	recurse(depth - 1)
}

//go:noinline
func generic[T any](c chan T) { <-c }

type value struct{ a, b int }

// Through an interface, this is called by a wrapper.
//
//go:noinline
func (value) 待つ() { select {} }

var waiter interface{ 待つ() } = value{}

//go:noinline
func readRaw() {
	var pipe [2]int
	_ = syscall.Pipe(pipe[:])
	_, _ = syscall.Read(pipe[0], make([]byte, 1))
}

//go:noinline
func readPolled() {
	r, w, _ := os.Pipe()
	_, _ = r.Read(make([]byte, 1))
	runtime.KeepAlive(w)
}

//go:noinline
func fault(p *int) {
	defer func() { <-never }()
	*p = 1
}

//go:noinline
func finalize(*[64]byte) { <-never }

//go:noinline
func crowd(started *sync.WaitGroup) {
	started.Done()
	receive()
}

func main() {
	var held sync.Mutex
	held.Lock()
	go receive()
	go send(make(chan int))
	go choose(make(chan int))
	go lock(&held)
	go recurse(20)
	go generic(make(chan string))
	go waiter.待つ()
	go readRaw()
	go readPolled()
	go fault(nil)
	runtime.SetFinalizer(new([64]byte), finalize)
	runtime.GC()
	if len(os.Args) > 1 {
		var started sync.WaitGroup
		n, _ := strconv.Atoi(os.Args[1])
		started.Add(n)
		for i := 0; i < n; i++ {
			go crowd(&started)
		}
		started.Wait()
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
