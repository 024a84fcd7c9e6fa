package symbols

import (
	"debug/elf"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func hasSection(t *testing.T, file, name string) bool {
	f, err := elf.Open(file)
	must(t, err)
	defer f.Close()
	return f.Section(name) != nil
}

func TestAgreesWithLLVMOnCompiledPrograms(t *testing.T) {
	for _, build := range []string{
		"gcc",
		"gcc -gdwarf-4 -no-pie -fdebug-types-section",
		"gcc -gdwarf64",
		"gcc -flto",
		"gcc -gsplit-dwarf",
		"gcc -gsplit-dwarf -gdwarf-4",
		"clang",
		"clang -gdwarf-4 -fuse-ld=lld -flto",
		"clang -gsplit-dwarf -ffunction-sections",
	} {
		t.Run(build, func(t *testing.T) {
			t.Parallel()
			words := strings.Fields(build)
			file := shapes(t, words[0], words[1:]...)
			agree(t, file)
		})
	}
}

func rustProgram(t *testing.T, flags ...string) string {
	return testprog.Compile(t, "rustc", "symbols/words.rs", append([]string{"-g", "-O"}, flags...)...)
}

func TestAgreesWithLLVMOnRust(t *testing.T) {
	t.Parallel()
	builds := [][]string{nil}
	if *full {
		builds = append(builds, []string{"-Clto", "-Csymbol-mangling-version=v0"}, []string{"-Csplit-debuginfo=packed"})
	}
	for _, flags := range builds {
		file := rustProgram(t, flags...)
		agree(t, file)
	}
}

// sameNames checks that a file gives what its original does, which the tests above hold against llvm-symbolizer.
func sameNames(t *testing.T, file, original string, options Options) {
	t.Helper()
	m, vaddrs := open(t, file, options), randomCode(t, original, 2000)
	got, want := m.Name(vaddrs), open(t, original, Options{}).Name(vaddrs)
	for i := range vaddrs {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("at %#x:\n got %v\nwant %v\n%q", vaddrs[i], got[i], want[i], m.Warnings())
		}
	}
	if warnings := m.Warnings(); len(warnings) > 0 {
		t.Errorf("warnings: %q", warnings)
	}
}

func TestRewrittenDWARFGivesTheSameNames(t *testing.T) {
	original := shapes(t, "gcc")
	if !strings.Contains(tool(t, "", "nm", original), ".cold") || !hasSection(t, original, ".debug_aranges") {
		t.Fatal("the program should have a cold part and .debug_aranges")
	}
	for _, command := range []string{
		"objcopy --compress-debug-sections=zlib",
		"objcopy --compress-debug-sections=zlib-gnu",
		"objcopy --compress-debug-sections=zstd",
		"objcopy --remove-section=.debug_aranges",
		"dwz",
		"dwz -m shared twin",
		"dwz -m shared --dwarf-5 twin",
	} {
		t.Run(command, func(t *testing.T) {
			dir, file := copyOf(t, original)
			install(t, testprog.ReadFile(t, original), dir, "twin")
			words := strings.Fields(command)
			tool(t, dir, words[0], append(words[1:], file)...)
			sameNames(t, file, original, Options{})
			if strings.Contains(command, "shared") {
				elsewhere := install(t, testprog.ReadFile(t, dir+"/shared"), t.TempDir(), "shared")
				install(t, testprog.ReadFile(t, original), dir, "shared")
				m := open(t, file, Options{})
				m.Name(randomCode(t, file, 100))
				wantWarning(t, m.Warnings(), "needs shared")
				sameNames(t, file, original, Options{DebugDirs: []string{filepath.Dir(elsewhere)}})
			}
		})
	}
}

// splitShapes builds a program whose .dwo files are beside it, and not where it says that they were built.
func splitShapes(t testing.TB, compiler, version string) string {
	return shapes(t, compiler, version, "-gsplit-dwarf", "-fdebug-types-section", "-fdebug-prefix-map="+os.TempDir()+"=/nonexistent")
}

func TestSplitDWARF(t *testing.T) {
	for _, build := range []string{"dwp gcc -gdwarf-4", "llvm-dwp clang -gdwarf-5"} {
		t.Run(build, func(t *testing.T) {
			words := strings.Fields(build)
			original := splitShapes(t, words[1], words[2])
			built := filepath.Dir(original)
			dir, file := copyOf(t, original)
			install(t, testprog.ReadFile(t, built+"/main.dwo"), dir, "shapes.dwo")
			m := open(t, file, Options{})
			if got := nameOf(t, m, "_ZN6shapes14wait_for_inputEl"); got.Short != "shapes::wait_for_input" || got.Line == 0 {
				t.Errorf("the skeleton alone gives %+v", got)
			}
			wantWarning(t, m.Warnings(), "shapes.dwo is missing or from another build")
			sameNames(t, file, original, Options{DebugDirs: []string{built}})
			tool(t, built, words[0], "-o", file+".dwp", "main.dwo", "shapes.dwo")
			sameNames(t, file, original, Options{})
		})
	}
}

// nameOf returns the physical call at the start of a symbol.
func nameOf(t *testing.T, m *Module, raw string) Call {
	t.Helper()
	symbol, ok := m.Lookup(raw)
	if !ok {
		t.Fatalf("no symbol %s: %q", raw, m.Warnings())
	}
	calls := m.Name([]uint64{symbol.Addr})[0]
	if len(calls) == 0 {
		t.Fatalf("no name at %+v", symbol)
	}
	return calls[len(calls)-1]
}

// llvm-symbolizer gives the dropped function's lines to the code that its range lies across.
func TestDroppedCodeLendsNoNames(t *testing.T) {
	for _, compiler := range []string{"gcc", "clang"} {
		file := shapes(t, compiler, "-DDROPPED", "-ffunction-sections", "-Wl,--gc-sections")
		m := open(t, file, Options{})
		if _, kept := m.Lookup("_ZN6shapes7droppedEv"); kept {
			t.Fatal("the linker kept the function")
		}
		if got := nameOf(t, m, "_start"); got != (Call{Function: "_start", Short: "_start"}) {
			t.Errorf("%s: _start is %+v", compiler, got)
		}
		if got := nameOf(t, m, "main"); got.Function != "main" || filepath.Base(got.File) != "main.cc" {
			t.Errorf("%s: main is %+v", compiler, got)
		}
	}
}

func TestDamageCostsOnlyItsOwnUnit(t *testing.T) {
	original := shapes(t, "gcc")
	f, err := elf.Open(original)
	must(t, err)
	defer f.Close()
	for _, section := range []string{".debug_info", ".debug_line", ".debug_abbrev"} {
		data := testprog.ReadFile(t, original)
		copy(data[f.Section(section).Offset+4:], strings.Repeat("\xff", 64)) // main.cc comes first
		m := open(t, install(t, data, t.TempDir(), "damaged"), Options{})
		nameOf(t, m, "_ZN6shapes14wait_for_inputEl")
		if warnings := m.Warnings(); len(warnings) > 0 {
			t.Errorf("%s: a unit that was not asked about was read: %q", section, warnings)
		}
		if got := nameOf(t, m, "main"); got.Function != "main" || got.Line != 0 {
			t.Errorf("%s: the damaged unit gives %+v", section, got)
		}
		wantWarning(t, m.Warnings(), "damaged DWARF")
		if got := nameOf(t, m, "_ZN6shapes6medianEPNS_4PairIlEEi"); got.Line == 0 {
			t.Errorf("%s: the sound unit gives %+v", section, got)
		}
	}
}

func TestFileCutShortUnderUs(t *testing.T) {
	for _, size := range []int64{0, 4096} {
		_, file := copyOf(t, shapes(t, "gcc"))
		m, vaddrs := open(t, file, Options{}), randomCode(t, file, 100)
		must(t, os.Truncate(file, size))
		if named := m.Name(vaddrs); len(named) != len(vaddrs) {
			t.Errorf("%d answers", len(named))
		}
		wantWarning(t, m.Warnings(), "cut short")
	}
}

func TestDumpShowsInlinedCalls(t *testing.T) {
	p := testprog.Start(t, shapes(t, "gcc"))
	p.AwaitBlocked(1)
	frames := testprog.Dump(t, p.PID).Threads[0].Frames
	for i, want := range []struct {
		function, file, mark string
		inlined              bool
	}{
		{"shapes::(anonymous namespace)::Reader::next", "shapes.cc", "next", true},
		{"shapes::wait_for_input::{lambda}::operator()", "shapes.cc", "lambda", true},
		{"shapes::wait_for_input(long)", "shapes.cc", "wait_for_input", false},
		{"main", "main.cc", "main", false},
	} {
		got := frames[1+i]
		if got.Function != want.function || got.File != fixture(want.file) || got.Line != lineOf(t, want.file, want.mark) || got.Inlined != want.inlined {
			t.Errorf("frame %d is %+v, not %+v", 1+i, got, want)
		}
	}
	frames = testprog.Dump(t, "--no-lines", p.PID).Threads[0].Frames
	if !strings.HasPrefix(testprog.Functions(frames), "read shapes::wait_for_input main ") || frames[1].Function != "shapes::wait_for_input(long)" {
		t.Errorf("with --no-lines: %+v", frames)
	}
}
