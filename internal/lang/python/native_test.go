package python

import (
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/symbols"
)

// The interpreters that have a symbol for the cold part say what must be found without it.
func TestTheColdPartOfTheLoopIsFoundByItsBranches(t *testing.T) {
	testprog.Slow(t)
	cache := symbols.NewCache(symbols.Options{NoLines: true})
	defer cache.Close()
	tried := false
	for _, b := range builds() {
		module, err := cache.Open(b.Library, "")
		if err != nil {
			t.Fatal(err)
		}
		cold, named := module.Lookup("_PyEval_EvalFrameDefault.cold")
		if !named || cold.Size < 4096 {
			continue
		}
		tried = true
		code := newNativeCode(&symbols.Image{Module: module})
		if !code.inColdLoop(cold.Addr+cold.Size/2) || code.inColdLoop(cold.Addr+cold.Size) || code.inColdLoop(cold.Addr-1) {
			t.Errorf("%s: the cold part is at %#x, and was found at %#x", b.Path, cold.Addr, code.coldLoop)
		}
	}
	if !tried {
		testprog.Missing(t, "no CPython with a cold part in its loop is installed")
	}
}
