package perfmap

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// A followed is a map that is written while it is read, as during a recording.
type followed struct {
	runtime
	t        testing.TB
	out      *os.File
	warnings []string
}

func follow(t testing.TB) *followed {
	root := t.TempDir()
	check(t, os.Mkdir(root+"/tmp", 0o755))
	f := &followed{t: t}
	f.process = &lang.Process{Warn: func(line string) { f.warnings = append(f.warnings, line) }}
	f.file = &file{path: "/tmp/perf-1.map", dir: openTmp(root), owners: []int{os.Geteuid()}}
	var err error
	f.out, err = os.OpenFile(root+f.file.path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	check(t, err)
	t.Cleanup(func() { _, _ = f.out.Close(), f.file.dir.Close() })
	return f
}

func (f *followed) write(text string) {
	_, err := f.out.WriteString(text)
	check(f.t, err)
}

func (f *followed) sample(addr uint64) *stack.Frame {
	f.refresh()
	return &f.siteAt(addr).Calls[0]
}

func (f *followed) expect(addr uint64, want string) {
	f.t.Helper()
	if got := f.sample(addr).Function; got != want {
		f.t.Errorf("%#x is %q; want %q", addr, got, want)
	}
}

func TestAMapIsFollowed(t *testing.T) {
	f := follow(t)
	early := f.sample(0x2008)
	f.write("1000 10 first\nnonsense\n2000 10 sec")
	f.expect(0x100f, "first")
	f.expect(0x1010, "")
	f.expect(0x2008, "") // half a line is no name
	first := f.sample(0x100f)

	f.write("ond\n1008 10 successor\n")
	f.expect(0x2008, "second")
	f.expect(0x100f, "successor")
	f.write("2000 10 third\n")
	if f.Finish(); early.Function != "second" || first.Function != "first" {
		t.Errorf("earlier samples are now %q and %q", early.Function, first.Function)
	}

	check(t, f.out.Truncate(0))
	f.write("2000 10 written afresh, and longer than all that was there before it\n")
	f.expect(0x2008, "written afresh, and longer than all that was there before it")
	f.expect(0x100f, "")

	check(t, os.Remove(f.out.Name()))
	f.expect(0x2000, "written afresh, and longer than all that was there before it")
}

func TestTooManyLinesNameNothing(t *testing.T) {
	f := follow(t)
	f.write("1000 10 overruled\n")
	f.expect(0x1000, "overruled")
	f.write(strings.Repeat("\n", maxEntries) + "1000 10 unread\n")
	testprog.Capped(t, 2, func() { f.expect(0x1000, "") })
	if !strings.Contains(fmt.Sprint(f.warnings), "more than 1048576 lines") {
		t.Errorf("the warnings are %q", f.warnings)
	}
}

func TestAHugeMapIsRefusedUnread(t *testing.T) {
	f := follow(t)
	f.write("1000 10 " + strings.Repeat("x", 2*maxName) + "\n")
	f.expect(0x1000, strings.Repeat("x", maxName)+"…")
	check(t, f.out.Truncate(maxSize+1))
	testprog.Capped(t, 1, func() { f.expect(0x1000, "") })
	if !strings.Contains(fmt.Sprint(f.warnings), "larger than 128 MiB") {
		t.Errorf("the warnings are %q", f.warnings)
	}
}

func TestOnlySoManyAddressesAwaitALine(t *testing.T) {
	f := follow(t)
	first := f.sample(1)
	testprog.Capped(t, 48, func() {
		for addr := range uint64(maxUnnamed) {
			f.siteAt(1 + addr)
		}
	})
	last := f.sample(1 + maxUnnamed)
	f.write("0 ffffff late\n")
	if f.Finish(); first.Function != "late" || last.Function != "" {
		t.Errorf("the first is %q, and the last %q", first.Function, last.Function)
	}
}

func TestALongMapIsSearchedOnlySoOften(t *testing.T) {
	f, addr := follow(t), uint64(0)
	f.write("0 ffff first\n" + strings.Repeat("0 1 below\n10000 1 above\n", 1<<16))
	langtest.CheckAllowance(t, &f.searching, func() bool {
		addr++
		return f.sample(addr).Function == "first"
	})
}

// A compiler fills memory more or less in order, and a recording asks for ever more addresses.
func TestALargeProgramKeepsItsNames(t *testing.T) {
	testprog.Slow(t)
	const lines, size = 1 << 18, 0x100
	var text strings.Builder
	for i := range lines {
		fmt.Fprintf(&text, "%x %x f%d\n", i*size, size, i)
	}
	f := follow(t)
	f.write(text.String() + "0 10 successor\n")
	f.expect(0, "successor")
	for i := 1; i < lines && !t.Failed(); i += 5 {
		if got := f.siteAt(uint64(i * size)).Calls[0].Function; got != fmt.Sprint("f", i) {
			t.Errorf("f%d is %q", i, got)
		}
	}
}

// However a map is cut into writes, it means the same.
func FuzzMap(f *testing.F) {
	f.Add("7f10 20 LazyCompile:*main /srv/a.js:1\n0x7f18 0x8 void A.b(int)\r\n", uint(9), uint64(0x7f19))
	f.Add("ffffffffffffffff 2 wraps\n10\t0 empty\n 10 5 \n10 5 x\x1b[2J\n", uint(30), uint64(0x10))
	f.Fuzz(func(t *testing.T, text string, cut uint, addr uint64) {
		text += "\n"
		cut %= uint(len(text))
		m := follow(t)
		m.write(text[:cut])
		m.sample(addr)
		m.write(text[cut:])
		want := entries(nil).parse(text).latest(addr)
		m.expect(addr, want)
		if want = strings.TrimSuffix(want, printable.Ellipsis); len(want) > maxName || strings.Contains(want, "\n") || !strings.Contains(text, want) {
			t.Errorf("the name is %q", want)
		}
	})
}

func TestLinesOfAnEarlierProcessAreDropped(t *testing.T) {
	for title, text := range map[string]string{
		"at other addresses":    "9000 10 stubs\n1010 10 stale\n9010 10 last\n1000 10 own\n",
		"at the same addresses": "1000 10 own\n1010 10 stale\n1000 10 own\n",
		"written over":          "1000 10 own\n9000 10 freed\n",
	} {
		t.Run(title, func(t *testing.T) {
			f := follow(t)
			f.file.isCode = func(addr uint64) bool { return addr < 0x2000 }
			f.write(text)
			f.file.started = time.Now().Add(time.Minute)
			check(t, os.Chtimes(f.out.Name(), time.Time{}, f.file.started))
			f.expect(0x1000, "own")
			f.expect(0x1010, "")
		})
	}
}
