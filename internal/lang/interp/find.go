package interp

import (
	"slices"

	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// Find returns the file that exports any of an interpreter's functions: one with a likely name, or
// else the program itself. It runs for every process, so it opens no other file.
func Find(space *symbols.Space, likely func(path string) bool, functions ...string) *symbols.Image {
	exports := func(image *symbols.Image) bool {
		return image != nil && slices.ContainsFunc(functions, func(name string) bool {
			_, ok := image.Exported(name)
			return ok
		})
	}
	for _, m := range space.Map() {
		if m.Perm&vmem.Exec != 0 && likely(m.Path) && exports(space.Find(m.Start)) {
			return space.Find(m.Start)
		}
	}
	if exports(space.Main()) {
		return space.Main()
	}
	return nil
}

// Exported returns the address of a symbol that image exports, or 0. The
// program may have a copy of a library's variable, which is then the one in use.
func Exported(space *symbols.Space, image *symbols.Image, name string) uint64 {
	symbol, ok := image.Exported(name)
	if !ok {
		return 0
	}
	if main := space.Main(); main != nil && symbol.Kind == symbols.Object {
		if copied, ok := main.Exported(name); ok {
			return copied.Addr + main.Bias
		}
	}
	return symbol.Addr + image.Bias
}

// Variables returns the span of an image's writable data, where its static variables are.
func Variables(space *symbols.Space, image *symbols.Image) (start, end uint64) {
	const mostSearched = 16 << 20
	for _, m := range space.Map() {
		if m.Perm&vmem.Write != 0 && m.Start >= image.Start && m.Start < image.End {
			return m.Start, min(image.End, m.Start+mostSearched)
		}
	}
	return 0, 0
}
