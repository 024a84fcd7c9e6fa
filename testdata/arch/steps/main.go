// Steps is a chain of calls, which a test makes crash at each instruction of middle.
package main

var sink int

//go:noinline
func leaf(n int) int { return n*3 + sink }

//go:noinline
func middle(n int) int { return leaf(n) + n }

//go:noinline
func outer() { sink = middle(sink) }

func main() { outer() }
