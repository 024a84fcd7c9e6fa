package symbols

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func fixture(name string) string { return testprog.Path("testdata/symbols/" + name) }

// tool runs a program in a directory.
func tool(t testing.TB, dir, name string, args ...string) string {
	t.Helper()
	if strings.HasPrefix(name, "llvm-") || strings.HasPrefix(name, "clang") {
		name += "-19" // other versions write other things
	}
	cmd := exec.Command(testprog.Need(t, name), args...)
	cmd.Dir = dir
	return testprog.Must(t, cmd)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// install writes a new file at a path, in place of any that is there.
func install(t testing.TB, data []byte, path ...string) string {
	t.Helper()
	to := filepath.Join(path...)
	must(t, os.MkdirAll(filepath.Dir(to), 0o755))
	must(t, os.WriteFile(to+".new", data, 0o755))
	must(t, os.Rename(to+".new", to))
	return to
}

// shapes builds the C++ program, and leaves its .dwo files beside it. It is shared: copy it to change it.
func shapes(t testing.TB, compiler string, flags ...string) string {
	t.Helper()
	testprog.Need(t, "g++")
	flags = append([]string{"-g", "-O2"}, flags...)
	if *full {
		flags = append(flags, "-DLARGE", "-lstdc++", "-lm")
	}
	key := append([]string{compiler, fixture("")}, flags...)
	for _, name := range []string{"main.cc", "shapes.cc", "shapes.h"} {
		key = append(key, string(testprog.ReadFile(t, fixture(name))))
	}
	return testprog.Cached(t, "shapes", key, func(output string) {
		dir := filepath.Dir(output)
		tool(t, dir, compiler, append([]string{"-c", fixture("main.cc"), fixture("shapes.cc")}, flags...)...)
		tool(t, dir, compiler, append([]string{"main.o", "shapes.o", "-o", output}, flags...)...)
	})
}

// copyOf copies a file into a directory of its own.
func copyOf(t testing.TB, file string) (dir, copied string) {
	t.Helper()
	dir = testprog.TempDir(t)
	return dir, install(t, testprog.ReadFile(t, file), dir, filepath.Base(file))
}

// stripped returns a copy of a program with no symbols, and its debug file, which is elsewhere.
func stripped(t testing.TB, file string) (program, debugFile string) {
	t.Helper()
	dir, program := copyOf(t, file)
	debugFile = filepath.Join(testprog.TempDir(t), filepath.Base(file)+".dbg")
	tool(t, dir, "objcopy", "--only-keep-debug", program, debugFile)
	tool(t, dir, "objcopy", "--strip-all", program)
	return program, debugFile
}

// lineOf returns the line of a fixture that is marked "// line: MARK".
func lineOf(t testing.TB, name, mark string) int {
	t.Helper()
	lines := strings.Split(string(testprog.ReadFile(t, fixture(name))), "\n")
	i := slices.IndexFunc(lines, func(line string) bool { return strings.HasSuffix(line, "// line: "+mark) })
	if i < 0 {
		t.Fatalf("%s has no mark %q", name, mark)
	}
	return i + 1
}

func open(t testing.TB, file string, options Options) *Module {
	t.Helper()
	cache := NewCache(options)
	t.Cleanup(func() { _ = cache.Close() })
	m, err := cache.Open(file, "")
	must(t, err)
	return m
}

func wantWarning(t testing.TB, warnings []string, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(warnings, "\n"), text) {
		t.Errorf("no warning says %q: %q", text, warnings)
	}
}
