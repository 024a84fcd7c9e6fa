// Values has a parked goroutine and one in a system call, with variables of every kind.
package main

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"syscall"
)

type account struct {
	id      int
	owner   string
	balance float64
	next    *account
}

type code int

func (c code) Error() string { return "failed" }

var never = make(chan int)

//go:noinline
func parked(name string, n int16, list []int, table map[string]int, err error, a *account, boxed any) {
	text := strings.Repeat(name, 100)
	bytes := []byte(name)
	large := map[int]string{}
	for i := 0; i < 5000; i++ {
		large[i] = name
	}
	wrapped := fmt.Errorf("saving: %w", code(7))
	escaped := account{id: 2, owner: "bob"}
	var none error
	call := runtime.GC
	a.next = &escaped
	<-never
	later := len(text)
	fmt.Println(name, n, list, table, err, a, boxed, text, bytes, large, wrapped, none, call, later)
}

//go:noinline
func generic[T any](value T, pair [2]bool) {
	<-never
	fmt.Println(value, pair)
}

//go:noinline
func finished(request string) {
	runtime.Gosched()
	_ = strings.ToUpper(request)
	<-never
}

//go:noinline
func reading(prompt string, ratio float32) {
	fmt.Println(prompt)
	_, _ = syscall.Read(0, make([]byte, 1))
	fmt.Println(prompt, ratio)
}

func main() {
	go parked("ada", -12, []int{1, 2, 3}, map[string]int{"b": 2, "a": 1}, errors.New("timed out"), &account{1, "ada", 2.5, nil}, account{id: 3})
	go generic("shape", [2]bool{true, false})
	go finished(strings.Repeat("x", 3))
	reading("ready", 0.25)
}
