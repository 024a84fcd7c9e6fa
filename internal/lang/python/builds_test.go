package python

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// A build is an installed CPython.
type build struct {
	Path, Include string
	Library       string // the file that holds the interpreter
	Version       version
	FreeThreaded  bool
	JIT           bool
	Modules       []string // those of other projects that it has, and that tests need
	private       bool     // an ordinary user cannot run it
}

const debian = "/usr/bin/python3"

// builds finds Debian's, pyenv's and conda-forge's interpreters, or those that FPSTACK_PYTHONS lists.
var builds = sync.OnceValue(func() (found []build) {
	home, _ := os.UserHomeDir()
	patterns := strings.Fields(os.Getenv("FPSTACK_PYTHONS"))
	if len(patterns) == 0 {
		patterns = []string{
			debian,
			cmp.Or(os.Getenv("PYENV_ROOT"), home+"/.pyenv") + "/versions/3.*/bin/python3",
			cmp.Or(os.Getenv("FPSTACK_TOOLS"), "/opt/fpstack-tools") + "/python-*/bin/python3",
		}
	}
	const describe = `import importlib.util, json, sys, sysconfig
library = [l.split()[-1] for l in open("/proc/self/maps") if "/libpython" in l] + [sys.executable]
print(json.dumps({"Include": sysconfig.get_path("include"), "Library": library[0],
	"Version": sys.hexversion, "FreeThreaded": "t" in sys.abiflags, "JIT": hasattr(sys, "_jit") and sys._jit.is_available(),
	"Modules": [m for m in ("aiohttp", "gevent", "greenlet", "gunicorn", "uvloop") if importlib.util.find_spec(m)]}))`
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			b := build{Path: path}
			out, err := testprog.Command(path, "-c", describe).Output()
			b.private = err != nil
			if b.private {
				out, _ = exec.Command(path, "-c", describe).Output()
			}
			if json.Unmarshal(out, &b) == nil {
				found = append(found, b)
			}
		}
	}
	return found
})

// eachBuild runs a test on every supported interpreter.
func eachBuild(t *testing.T, test func(*testing.T, build)) {
	eachBuildThat(t, "CPython from 3.9 on", func(build) bool { return true }, test)
}

// eachWith runs a test on every interpreter that can import a module.
func eachWith(t *testing.T, module string, test func(*testing.T, build)) {
	eachBuildThat(t, "Python with "+module, func(b build) bool { return slices.Contains(b.Modules, module) }, test)
}

func eachBuildThat(t *testing.T, what string, suits func(build) bool, test func(*testing.T, build)) {
	testprog.Slow(t)
	ran := false
	for _, b := range builds() {
		if b.Version < v3_9 || !suits(b) {
			continue
		}
		ran = true
		name := fmt.Sprintf("%v.%d_%s", b.Version, b.Version>>8&0xff, filepath.Base(filepath.Dir(filepath.Dir(b.Path))))
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, b)
		})
		if b.Path == debian {
			t.Run(name+"_stripped", func(t *testing.T) {
				t.Parallel()
				test(t, b.stripped(t))
			})
		}
	}
	if !ran {
		testprog.Missing(t, "no %s is installed", what)
	}
}

// stripped returns a copy of a static interpreter that has no symbol table, and no way to a debug file.
func (b build) stripped(t *testing.T) build {
	original := b.Path
	b.Path = testprog.Cached(t, "python3", []string{original, fmt.Sprint(uint32(b.Version))}, func(output string) {
		testprog.Must(t, exec.Command(testprog.Need(t, "strip"), "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", "-o", output, original))
	})
	b.Library = b.Path
	return b
}

// allow lets a command that concerns a private build run as we do.
func (b build) allow(cmd *exec.Cmd) *exec.Cmd {
	if b.private {
		cmd.SysProcAttr.Credential = nil
	}
	return cmd
}

// command runs a script of testdata/python, with the native library as its first argument.
func (b build) command(t testing.TB, script string, args ...string) *exec.Cmd {
	source, err := os.ReadFile(testprog.Path("testdata/python/" + script))
	path := filepath.Join(testprog.TempDir(t), script)
	if err := cmp.Or(err, os.WriteFile(path, source, 0o644)); err != nil {
		t.Fatal(err)
	}
	library := testprog.C(t, "python/native.c", "-shared", "-fPIC")
	return b.allow(testprog.Command(b.Path, append([]string{"-X", "utf8", path, library}, args...)...))
}

func (b build) fpstack(t *testing.T, args ...any) string {
	t.Helper()
	result := testprog.Run(t, b.allow(testprog.FpstackCommand(t, args...)))
	if result.Status != 0 {
		t.Fatalf("fpstack %v: %+v", args, result)
	}
	return result.Stdout
}

func (b build) dump(t *testing.T, args ...any) stack.Process {
	t.Helper()
	var dump stack.Dump
	if err := json.Unmarshal([]byte(b.fpstack(t, append([]any{"dump", "--format", "json"}, args...)...)), &dump); err != nil {
		t.Fatal(err)
	}
	return dump.Processes[0]
}
