package diagnose

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
)

func TestLongTextIsCutWithAMark(t *testing.T) {
	long := strings.Repeat("x", 4*maxText)
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/cmdline", []byte("a\x00"+long), 0o600); err != nil {
		t.Fatal(err)
	}
	proc, err := procfs.OpenDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer proc.Close()
	p := target{memory: remote.New(strings.NewReader(long), regs.AMD64), proc: proc}
	testprog.Capped(t, 1, func() {
		for _, got := range []string{p.text(0), strings.Join(p.command(), " ")} {
			if len(got) != maxText+len("…") || !strings.HasSuffix(got, "x…") {
				t.Errorf("%d bytes, ending %q", len(got), got[len(got)-9:])
			}
		}
	})
}

func TestHugeSetsAreNotCounted(t *testing.T) {
	p := target{memory: remote.New(strings.NewReader(strings.Repeat("\x01", 1<<16)), regs.AMD64)}
	testprog.Capped(t, 1, func() {
		for _, call := range []string{"poll", "select"} {
			if got := p.ioWait(call, [6]uint64{1<<15 - 1, 1<<15 - 1}).What; got != call+" on many fds" {
				t.Error(got)
			}
		}
	})
}

func TestLargeTablesAreReadInPart(t *testing.T) {
	dir := t.TempDir()
	for fd := range maxDescriptors + 8 {
		if err := os.Symlink("pipe:[1]", fmt.Sprint(dir, "/", fd)); err != nil {
			t.Fatal(err)
		}
	}
	const row = "0: 00000002 00000000 00010000 0001 01 4242 /run/a\n"
	if err := errors.Join(os.Symlink(".", dir+"/fd"), os.WriteFile(dir+"/unix", []byte(row), 0o600), os.Truncate(dir+"/unix", 1<<32)); err != nil {
		t.Fatal(err)
	}
	testprog.Capped(t, 24, func() {
		if n := len(maps.Collect(openFiles(dir))); n != maxDescriptors {
			t.Errorf("%d descriptors", n)
		}
		if got := readAtMost(dir+"/unix", maxSocketTable); got != row {
			t.Errorf("%d bytes of sockets", len(got))
		}
	})
}
