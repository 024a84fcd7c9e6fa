// Grows its stack, allocates, panics, yields and calls the vDSO. The argument is the number of rounds.
package main

import (
	"fmt"
	"os"
	"runtime"
	"sort"
	"strconv"
	"time"
)

// Only the main thread is stepped.
func init() { runtime.LockOSThread() }

type shape interface{ area() int }

type square struct{ side int }

func (s square) area() int { return s.side * s.side }

//go:noinline
func deep(n int, s shape) int {
	var room [100]int
	if room[n] = n; n == 0 {
		return s.area()
	}
	return deep(n-1, s) + room[n/2]
}

//go:noinline
func survive(f func()) (failure any) {
	defer func() { failure = recover() }()
	f()
	return nil
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	for round := range rounds {
		seen := map[string]int{}
		var keys []string
		for n := range 12 {
			keys = append(keys, strconv.Itoa(n*37%11))
			seen[keys[n]] += deep(n*2, &square{n})
		}
		sort.Slice(keys, func(i, j int) bool { return seen[keys[i]] < seen[keys[j]] })
		runtime.Gosched()
		fmt.Println(keys, survive(func() { panic(round) }), time.Now().IsZero())
	}
}
