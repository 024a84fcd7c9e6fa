package elfview

import (
	"errors"
	"runtime/debug"
)

var errCutShort = errors.New("the file was cut short while it was being read")

// Guard runs read, and turns a fault on a mapped file into an error.
func Guard(read func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = errCutShort
		default:
			panic(failure)
		}
	}()
	read()
	return nil
}
