package lang

import (
	"reflect"

	"github.com/fpstack/fpstack/symbols"
)

// Files keeps what runtimes have learnt from files alone, such as a layout or the
// roles of functions, so that a thousand workers of one program pay for it once.
type Files struct{ known Cache[fileKey, any] }

type fileKey struct {
	module *symbols.Module
	what   reflect.Type
}

// OfFile returns the T of a module, and calls read if there is none yet.
// A T holds addresses of the file, never those of a process.
func OfFile[T any](p *Process, module *symbols.Module, read func() T) T {
	if p.Files == nil {
		return read()
	}
	key := fileKey{module, reflect.TypeFor[T]()}
	known, ok := p.Files.known[key]
	if !ok {
		known = p.Files.known.Put(key, read())
	}
	return known.(T)
}
