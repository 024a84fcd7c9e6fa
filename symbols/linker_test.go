package symbols

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

// linkWith returns the flags that make the C compiler use a linker.
func linkWith(t *testing.T, linker string) []string {
	path, err := filepath.EvalSymlinks(testprog.Need(t, "ld."+linker+"-19", "ld."+linker))
	must(t, err)
	return []string{"-fuse-ld=" + linker, "-B" + filepath.Dir(path)}
}

var linkers = []string{"bfd", "gold", "lld", "mold"}

func TestEveryLinkersStubsHaveNames(t *testing.T) {
	testprog.Slow(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("it reads x86 listings")
	}
	const ibt = "-fcf-protection "
	for _, linker := range linkers {
		builds := []string{"", "-Wl,-z,now", "-no-pie -fno-pie", "-static", "-m32", "-m32 -no-pie -fno-pie", "-m32 -static"}
		switch linker {
		case "bfd", "mold":
			builds = append(builds, ibt+"-Wl,-z,ibt", ibt+"-Wl,-z,ibt,-z,now", ibt+"-Wl,-z,ibt -static", "-static-pie")
		case "lld":
			builds = append(builds, ibt+"-Wl,-z,force-ibt", ibt+"-Wl,-z,force-ibt,-z,now", ibt+"-Wl,-z,force-ibt -static", "-static-pie",
				"-Wl,-z,retpolineplt", "-Wl,-z,retpolineplt,-z,now")
		}
		for _, flags := range builds {
			t.Run(linker+" "+flags, func(t *testing.T) {
				checkStubs(t, testprog.C(t, "symbols/stubs.c", slices.Concat(strings.Fields(flags), linkWith(t, linker))...))
			})
		}
	}
}

// checkStubs names what main calls: the first byte of each stub, and one in its jump.
func checkStubs(t *testing.T, file string) {
	m := open(t, file, Options{})
	listing := testprog.Must(t, exec.Command(testprog.Need(t, "objdump"), "--disassemble=main", file))
	var got []string
	calls := regexp.MustCompile(`\tcall +(\w+) `).FindAllStringSubmatch(listing, -1)
	for _, match := range calls[max(len(calls)-3, 0):] { // on i386, one that finds the pc comes first
		vaddr, _ := strconv.ParseUint(match[1], 16, 64)
		for _, named := range m.Name([]uint64{vaddr, vaddr + 5}) {
			got = append(got, append(named, Call{})[0].Function)
		}
	}
	// In i386's static C library, strlen is a plain function.
	want := regexp.MustCompile(`^(strcmp@plt ){2}(strlen(@plt)? ){2}chosen@plt chosen@plt$`)
	if !want.MatchString(strings.Join(got, " ")) {
		t.Errorf("main calls %q", got)
	}
}

func TestCopiedCodeKeepsItsNames(t *testing.T) {
	testprog.Slow(t)
	for _, linker := range linkers {
		flags := linkWith(t, linker)
		library := testprog.C(t, "symbols/copied.c", append(flags, "-shared", "-fPIC")...)
		for name, program := range map[string]string{
			"program":      testprog.C(t, "symbols/copied.c", flags...),
			"with 2M gaps": testprog.C(t, "symbols/copied.c", append(flags, "-no-pie", "-Wl,-z,max-page-size=0x200000")...),
			"library":      testprog.C(t, "symbols/empty.c", "-Wl,--no-as-needed", library),
		} {
			for _, args := range [][]string{nil, {"memfd"}} {
				t.Run(linker+" "+name+" "+strings.Join(args, ""), func(t *testing.T) {
					p := testprog.Start(t, program, args...)
					p.AwaitBlocked(1)
					dump := testprog.Dump(t, p.PID)
					thread := dump.Threads[0]
					if got := testprog.Functions(thread.Frames); !strings.Contains(got, "parked main") || thread.End != "root" || len(dump.Warnings) > 0 {
						t.Errorf("got %q, ending in %q; warnings %q", got, thread.End, dump.Warnings)
					}
				})
			}
		}
	}
}

func TestLabelNamesOnlyWhatItRunsOnTo(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the fixture is x86 assembly")
	}
	m := open(t, testprog.C(t, "symbols/labels.S", "-shared", "-nostdlib"), Options{NoLines: true})
	start, _ := m.Lookup("first")
	for offset, want := range map[uint64]string{0: "first", 2: "first", 3: "first", 8: "first", 9: "", 10: "second", 14: "second", 15: "", 16: ""} {
		if got := append(m.Name([]uint64{start.Addr + offset})[0], Call{})[0].Function; got != want {
			t.Errorf("byte %d is in %q, not %q", offset, got, want)
		}
	}
}
