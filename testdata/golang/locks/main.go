// Locks sets up the scene that its argument names, and prints "ready" and some addresses.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"syscall"
	"time"
)

var (
	ledger, accounts sync.Mutex
	catalog          sync.RWMutex
	jobs             = make(chan string, 2)
	quit             = make(chan struct{})
	done             sync.WaitGroup
	wake             = sync.NewCond(&ledger)
	met              sync.WaitGroup // of those that have their first lock
)

func meet() {
	met.Done()
	met.Wait()
}

//go:noinline
func take(m *sync.Mutex) { m.Lock() }

func openCoded(first, second *sync.Mutex) {
	if first == nil {
		defer second.Unlock()
	}
	defer done.Done()
	first.Lock()
	defer first.Unlock()
	meet()
	take(second)
}

// A defer in a loop has a record on the heap.
func inLoop(second *sync.Mutex, firsts ...*sync.Mutex) {
	for _, m := range firsts {
		m.Lock()
		defer m.Unlock()
	}
	meet()
	take(second)
}

func bare(first, second *sync.Mutex) {
	first.Lock()
	meet()
	take(second)
}

type store struct {
	hits int
	sync.Mutex
}

func (s *store) get() int {
	s.Lock()
	defer s.Unlock()
	return s.hits
}

func (s *store) put() {
	s.Lock()
	defer s.Unlock()
	s.hits = s.get() + 1
}

func reader() {
	catalog.RLock()
	defer catalog.RUnlock()
	go catalog.Lock()
	awaitWriter()
	readAgain()
}

//go:noinline
func awaitWriter() {
	for catalog.TryRLock() {
		catalog.RUnlock()
		runtime.Gosched()
	}
}

func readAgain() {
	catalog.RLock()
	defer catalog.RUnlock()
}

func early(m *sync.Mutex) {
	defer m.Unlock()
	m.Lock()
}

// relocker has let go of its lock, and waits to have it again.
func relocker() {
	accounts.Lock()
	defer accounts.Unlock()
	accounts.Unlock()
	meet()
	<-jobs
	take(&accounts)
}

func sleeper() {
	ledger.Lock()
	defer ledger.Unlock()
	met.Done()
	wake.Wait()
}

func inRead() {
	var pipe [2]int
	_ = syscall.Pipe(pipe[:])
	ledger.Lock()
	defer ledger.Unlock()
	go take(&ledger)
	_, _ = syscall.Read(pipe[0], make([]byte, 1))
}

func healthy(n int) {
	for {
		func() {
			first, second := &ledger, &accounts
			if n%2 == 0 {
				first, second = second, first
			}
			first.Lock()
			defer first.Unlock()
			runtime.Gosched()
		}()
		func() {
			catalog.RLock()
			defer catalog.RUnlock()
			ledger.Lock()
			defer ledger.Unlock()
			accounts.Lock()
			defer accounts.Unlock()
			time.Sleep(20 * time.Microsecond)
		}()
		func() {
			catalog.Lock()
			defer catalog.Unlock()
			runtime.Gosched()
		}()
	}
}

func main() {
	met.Add(2)
	done.Add(3)
	other := new(sync.Mutex)
	switch os.Args[1] {
	case "cycle":
		go openCoded(&ledger, other)
		go inLoop(&ledger, &accounts, other)
	case "bare":
		go bare(&ledger, other)
		go bare(other, &ledger)
	case "self":
		go new(store).put()
	case "reader":
		go reader()
	case "released":
		go sleeper()
		go relocker()
		met.Wait()
		accounts.Lock()
		ledger.Lock()
		other.Lock()
		go early(other)
		go take(&ledger)
		jobs <- ""
	case "syscall":
		go inRead()
	case "objects":
		jobs <- "a"
		jobs <- "b"
		go pprof.Do(context.Background(), pprof.Labels("route", "/orders", "user", "ada"), func(context.Context) { jobs <- "c" })
		go func() { <-quit }()
		go func() { <-chan int(nil) }()
		go done.Wait()
		go sleeper()
		go func() {
			select {
			case <-quit:
			case jobs <- "d":
			}
		}()
	case "healthy":
		for i := 0; i < 8; i++ {
			go healthy(i)
		}
	}
	fmt.Printf("ready\nat %p %p %p\n", &ledger, other, jobs)
	for {
		if n, _ := syscall.Read(0, make([]byte, 1)); n <= 0 {
			return
		}
		runtime.GC()
		runtime.GC()
		fmt.Println("collected")
	}
}
