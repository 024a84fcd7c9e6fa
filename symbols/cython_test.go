package symbols

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func TestCythonNamesAreAsWritten(t *testing.T) {
	testprog.Slow(t)
	source := testprog.Path("testdata/symbols/grid.pyx")
	include := testprog.Must(t, exec.Command(testprog.Need(t, "python3"), "-c", "import sysconfig; print(sysconfig.get_path('include'), end='')"))
	testprog.NeedFile(t, include+"/Python.h", "python3-dev")
	want := []string{"grid.Grid.area.__get__", "grid.Grid.area.__get__ (wrapper)", "grid.Grid.run", "grid.Grid.run (wrapper)", "grid.Grid.step",
		"grid._inner_2", "grid.both", "grid.both (def wrapper)", "grid.both (wrapper)", "grid.get_value", "grid.get_value (wrapper)",
		"grid.get_value.nested", "grid.get_value.nested (wrapper)", "grid.load_data", "grid.load_data (wrapper)"}
	for _, language := range []string{"c", "c++"} {
		library := testprog.Cached(t, "grid.so", []string{language, string(testprog.ReadFile(t, source))}, func(output string) {
			generated := filepath.Join(t.TempDir(), "grid.c")
			testprog.Must(t, exec.Command(testprog.Need(t, "cython3", "cython"), "-3", source, "-o", generated))
			testprog.Must(t, exec.Command(testprog.Need(t, "cc"), "-x", language, "-g", "-shared", "-fPIC", "-I", include, generated, "-o", output))
		})
		for _, options := range []Options{{}, {NoLines: true}} {
			module := open(t, library, options)
			var addresses []uint64
			for symbol := range module.Symbols("__pyx_", "_ZL") {
				if symbol.Kind == Function {
					addresses = append(addresses, symbol.Addr)
				}
			}
			var got []string
			for _, calls := range module.Name(addresses) {
				// Cython adds functions for pickling.
				if name := calls[0].Short; strings.HasPrefix(name, "grid.") && !strings.Contains(name, "_cython__") && !strings.Contains(name, "unpickle") {
					got = append(got, name)
				}
			}
			slices.Sort(got)
			if !slices.Equal(got, want) {
				t.Errorf("%s, %+v:\n got %q\nwant %q", language, options, got, want)
			}
		}
	}
}
