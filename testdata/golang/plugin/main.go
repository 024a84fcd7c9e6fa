// Plugin is loaded by pluginhost.
package main

import "sync"

var guard sync.Mutex

//go:noinline
func inner() {
	guard.Lock()
	defer guard.Unlock()
}

// Serve deadlocks.
func Serve(ready func()) {
	guard.Lock()
	defer guard.Unlock()
	ready()
	inner()
}

func main() {}
