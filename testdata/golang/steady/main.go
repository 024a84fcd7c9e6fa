// Steady checks, round after round, the things that a tracer could spoil. For each
// line of input it prints how many rounds it has done, and the first fault, or "sound".
package main

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	rounds atomic.Int64
	fault  atomic.Value
)

func check(ok bool, what string) {
	if !ok {
		fault.CompareAndSwap("sound", what)
	}
}

// Only a signal can preempt this loop, and its state is all in registers.
//
//go:noinline
func churn() (sum float64) {
	for i := 0; i < 200000; i++ {
		sum = sum/2 + float64(i)
	}
	return sum
}

// The main thread is the one that the signals go to.
func init() { runtime.LockOSThread() }

func main() {
	fault.Store("sound")
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		for want := churn(); ; {
			check(churn() == want, "registers changed")
		}
	}()
	go func() {
		fmt.Println("ready")
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			fmt.Println(rounds.Load(), fault.Load())
		}
		os.Exit(0)
	}()
	for ; ; rounds.Add(1) {
		_ = syscall.Tgkill(os.Getpid(), os.Getpid(), syscall.SIGUSR1)
		_ = syscall.Tgkill(os.Getpid(), os.Getpid(), syscall.SIGUSR2)
		first := <-signals
		check(first == syscall.SIGUSR1, "signal lost")
		if first == syscall.SIGUSR1 {
			<-signals
		}
		start := time.Now()
		time.Sleep(100 * time.Microsecond)
		check(time.Since(start) >= 100*time.Microsecond, "woke early")
		if rounds.Load()%16 == 0 {
			runtime.GC()
		}
	}
}
