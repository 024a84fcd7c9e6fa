// Recovers takes a real SIGSEGV, which Go turns into a panic, and carries on.
package main

import "os"

var nothing *int

func main() {
	defer func() {
		if recover() != nil {
			os.Stdout.WriteString("recovered\n")
		}
	}()
	*nothing = 1
}
