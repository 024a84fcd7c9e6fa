package golang

import (
	"os"
	"runtime"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
)

// self describes the test's own process, which is Go.
func self(t testing.TB) lang.Process { return langtest.Describe(t, os.Getpid()) }

func loaded(t testing.TB, p lang.Process) *Runtime {
	t.Helper()
	c, ok := Detect(&p).(*copies)
	if !ok {
		t.Fatalf("%s was not detected", runtime.Version())
	}
	r := c.runtimes[0]
	if !r.load() {
		t.Fatal(r.loadError)
	}
	return r
}

func TestNamesMatchTheRuntimes(t *testing.T) {
	testprog.Slow(t)
	r := loaded(t, self(t))
	checked, inlined := 0, 0
	for addr := r.module.text.lo; addr < r.module.text.hi; addr += 101 {
		p := r.infoAt(addr)
		if p == nil {
			continue
		}
		calls := r.callsAt(p)
		f := runtime.FuncForPC(uintptr(addr))
		file, line := f.FileLine(uintptr(addr))
		if line == 0 || f.Name() == "" { // the runtime takes the first name in the table for none
			continue
		}
		frame := calls[0].frame()
		got, want := []any{frame.Label(), frame.File, frame.Line, p.code.lo}, []any{f.Name(), file, line, uint64(f.Entry())}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("at %#x (-runtime +ours):\n%s", addr, diff)
		}
		checked, inlined = checked+1, inlined+len(calls)-1
	}
	if checked < 1000 || inlined < 100 {
		t.Errorf("only %d addresses, with %d inlined calls", checked, inlined)
	}
}

// Go 1.27 has no list of types, so they are searched.
func TestSearchFindsWhatTheTypeLinksDo(t *testing.T) {
	r := loaded(t, self(t))
	unlinked := *r.module
	unlinked.typeCount = 0
	if searched, err := unlinked.readLayout(); err != nil || *searched != *r.layout {
		t.Errorf("got %+v and %v, want %+v", searched, err, r.layout)
	}
}

func TestFileCutShortIsReported(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/empty")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	beyondEnd, err := unix.Mmap(int(file.Fd()), 0, 1<<20, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(beyondEnd) }()
	p, warned := self(t), false
	p.Warn = func(string) { warned = true }
	r := loaded(t, p)
	r.module.table.functions = beyondEnd
	if place := r.infoAt(r.module.text.lo); place != nil || !warned {
		t.Errorf("got %+v (warned: %v)", place, warned)
	}
}

func TestMinorVersion(t *testing.T) {
	for version, want := range map[string]int{
		"go1.21.13": 21, "go1.26": 26, "go1.25rc2": 25, "go1.24.1 X:boringcrypto": 24, "go1.26.0-X:jsonv2": 26,
		"go1.26-devel_1234abc": 0, "devel go1.24-1234abc": 0, "go1.": 0, "go2.21": 0,
	} {
		if got := minorVersion(version); got != want {
			t.Errorf("minorVersion(%q) = %d, want %d", version, got, want)
		}
	}
}
