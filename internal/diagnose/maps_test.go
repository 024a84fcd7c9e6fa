package diagnose_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// startPages returns the program, and the addresses that it names.
func startPages(t *testing.T) (*testprog.Program, map[string]string) {
	p := testprog.Spawn(t, testprog.Command(glibc(t, "pages"), testprog.TempDir(t)+"/short"))
	addresses := map[string]string{"null": "0", "kernel": "ffffffff81000000"}
	for line := p.Line(); line != "ready"; line = p.Line() {
		name, addr, _ := strings.Cut(line, " ")
		addresses[name] = addr
	}
	p.AwaitBlocked(1)
	return p, addresses
}

func mapsOf(t *testing.T, args ...any) (maps stack.Maps) {
	t.Helper()
	result := testprog.Fpstack(t, append([]any{"maps", "--format=json"}, args...)...)
	if err := json.Unmarshal([]byte(result.Stdout), &maps); err != nil {
		t.Fatalf("%v: %+v", err, result)
	}
	return maps
}

// canRead asks the kernel, and so faults the page in.
func canRead(pid int, addr stack.Hex) bool {
	var b [1]byte
	_, err := unix.ProcessVMReadv(pid, []unix.Iovec{{Base: &b[0], Len: 1}}, []unix.RemoteIovec{{Base: uintptr(addr), Len: 1}}, 0)
	return err == nil
}

func TestWhatIsAtAnAddress(t *testing.T) {
	t.Parallel()
	p, addresses := startPages(t)
	cases := map[string]string{ // page, symbol, reason
		"touched":   `resident\|\|`,
		"untouched": `never touched\|\|`,
		"protected": `never touched\|\|anonymous memory at 0x\w+, mapped with no access \(---p\)`,
		"hole":      `\|\|unmapped, 16 B past the end of anonymous memory at 0x\w+`,
		"file":      `not loaded\|\|`,
		"past-file": `not loaded\|\|past the end of the mapped file /.*/short`,
		"global":    `resident\|counters\+0x10\|`,
		"null":      `\|\|unmapped: null.*`,
		"kernel":    `\|\|unmapped: in the kernel's half.*`,
	}
	for name, want := range map[string]string{"guard": `guard\|\|a guard page.*`, "secret": `.*\|secret memory.*`, "lazy": `never touched\|\|.*userfaultfd.*`} {
		if cases[name] = want; addresses[name] == "" {
			t.Logf("this kernel has no %s memory", name)
			delete(cases, name)
		}
	}
	var answers []*stack.Address
	for range 2 { // the second time shows that asking has faulted nothing in
		for name, want := range cases {
			a := mapsOf(t, p.PID, addresses[name]).Address
			if got := a.Page + "|" + a.Symbol + "|" + a.Reason; !regexp.MustCompile("^" + want + "$").MatchString(got) {
				t.Errorf("%s: got %s, want %s", name, got, want)
			}
			answers = append(answers, a)
		}
	}
	for _, a := range answers {
		if a.Readable != canRead(p.PID, a.Address) {
			t.Errorf("the kernel disagrees with %+v", a)
		}
	}
	if page := mapsOf(t, p.PID, addresses["file"]).Address.Page; page != stack.PageResident {
		t.Errorf("control: after a read, the page is %s", page)
	}
	expectText(t, testprog.Fpstack(t, "maps", "-p", p.PID, addresses["protected"]).Stdout,
		`^0x\w+ cannot be read: anonymous`, `permissions  ---p`, `flags .* dd.* \(not in cores\)`)
}

func TestMappingsAgreeWithTheKernel(t *testing.T) {
	t.Parallel()
	p, _ := startPages(t)
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/maps")
	lines, mappings := strings.Split(strings.TrimSpace(string(text)), "\n"), mapsOf(t, p.PID).Mappings
	if len(mappings) != len(lines) {
		t.Fatalf("%d mappings for:\n%s", len(mappings), text)
	}
	for i, m := range mappings {
		head := fmt.Sprintf("%08x-%08x %s %08x ", uint64(m.Start), uint64(m.End), m.Perm, uint64(m.Offset))
		if !strings.HasPrefix(lines[i], head) || !strings.HasSuffix(strings.TrimSuffix(lines[i], " (deleted)"), m.Path) || len(m.Flags) == 0 {
			t.Errorf("got %+v for %s", m, lines[i])
		}
		if a := mapsOf(t, p.PID, m.Start).Address; a.Readable != canRead(p.PID, m.Start) {
			t.Errorf("the kernel disagrees with %+v, in %s", a, lines[i])
		}
	}
}

func TestMapsRefusesBadArguments(t *testing.T) {
	t.Parallel()
	for _, args := range [][]any{{}, {"abc"}, {os.Getpid(), "main"}, {os.Getpid(), 1, 2}, {os.Getpid(), "0x10000000000000000"}} {
		if result := testprog.Fpstack(t, append([]any{"maps"}, args...)...); result.Status != 2 || result.Stderr == "" {
			t.Errorf("maps %v: %+v", args, result)
		}
	}
}

func TestStackThatEndsOnAFailedReadGivesTheReason(t *testing.T) {
	t.Parallel()
	p := settled(t, glibc(t, "pages"), "short", "bury")
	thread := testprog.Dump(t, p.PID).Threads[1]
	addr, reason, _ := strings.Cut(thread.EndDetail, " cannot be read: ")
	if !strings.Contains(reason, "mapped with no access") || reason != mapsOf(t, p.PID, addr).Address.Reason {
		t.Errorf("the stack ends with %q: %q", thread.End, thread.EndDetail)
	}
}
