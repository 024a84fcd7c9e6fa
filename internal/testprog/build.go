// Package testprog builds and runs the real programs that the tests look at.
package testprog

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Path returns the absolute path of a file of the repository.
func Path(relative string) string {
	_, self, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(self), "..", "..", relative)
}

// C compiles a file under testdata/ with the system's C compiler: -g -O2, then flags.
func C(t testing.TB, source string, flags ...string) string {
	t.Helper()
	return Compile(t, "cc", source, append([]string{"-g", "-O2", "-pthread"}, flags...)...)
}

// Compile runs "compiler SOURCE -o OUTPUT flags..." on a file under testdata/, and
// returns the output, which is named after the source. It is shared: copy it to change it.
// A compiler, header or library that the machine lacks is [Missing].
func Compile(t testing.TB, compiler, source string, flags ...string) string {
	t.Helper()
	compiler = Need(t, compiler)
	source = Path(filepath.Join("testdata", source))
	// Headers beside the source and at the top of testdata/ are inputs too.
	near, _ := filepath.Glob(filepath.Join(filepath.Dir(source), "*.h"))
	top, _ := filepath.Glob(Path("testdata/*.h"))
	key := append([]string{compiler, source}, flags...)
	for _, input := range append(append(near, top...), source) {
		text, err := os.ReadFile(input)
		if err != nil {
			t.Fatal(err)
		}
		key = append(key, string(text))
	}
	name := strings.TrimSuffix(filepath.Base(source), filepath.Ext(source))
	return Cached(t, name, key, func(output string) {
		cmd := exec.Command(compiler, append([]string{source, "-o", output}, flags...)...)
		cmd.Dir = filepath.Dir(output) // clang leaves split DWARF in its working directory
		if text, err := cmd.CombinedOutput(); err != nil {
			needToolchain(t, compiler, source, flags)
			t.Fatalf("%v: %v\n%s", cmd, err, text)
		}
	})
}

// Cached returns a file called name that every user can read, calling build to
// make it unless an earlier test made it for the same key.
func Cached(t testing.TB, name string, key []string, build func(output string)) string {
	t.Helper()
	output, unlock := lockOutput(t, name, key)
	defer unlock()
	if _, err := os.Stat(output + ".done"); err != nil {
		build(output)
		if err := os.WriteFile(output+".done", nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return output
}

// Go builds a main package of the repository, such as "./testdata/lang/go/busy".
// Settings of the form NAME=value go to the environment, and the rest to go build.
func Go(t testing.TB, pkg string, settings ...string) string {
	t.Helper()
	output, unlock := lockOutput(t, filepath.Base(pkg), append([]string{Path(pkg)}, settings...))
	defer unlock()
	sources, err := sourceStamp()
	if err != nil {
		t.Fatal(err)
	}
	if built, _ := os.ReadFile(output + ".stamp"); string(built) == sources {
		return output
	}
	cmd := exec.Command("go", "build", "-o", output)
	cmd.Dir, cmd.Env = Path("."), append(os.Environ(), "CGO_ENABLED=0")
	for _, setting := range settings {
		if strings.HasPrefix(setting, "-") {
			cmd.Args = append(cmd.Args, setting)
		} else {
			cmd.Env = append(cmd.Env, setting)
		}
	}
	cmd.Args = append(cmd.Args, pkg)
	Must(t, cmd)
	if err := os.WriteFile(output+".stamp", []byte(sources), 0o644); err != nil {
		t.Fatal(err)
	}
	return output
}

// sourceStamp changes with any file that could go into a Go program of ours. It is far cheaper than
// asking go build. Looking at the files also tells go test that its cached results depend on them.
var sourceStamp = sync.OnceValues(func() (string, error) {
	hash := sha256.New()
	fmt.Fprintln(hash, runtime.Version())
	err := filepath.WalkDir(Path("."), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return filepath.SkipDir
		case entry.IsDir(), strings.HasSuffix(path, "_test.go"), strings.HasSuffix(path, ".md"):
			return nil
		}
		info, err := os.Lstat(path)
		if err == nil {
			fmt.Fprintln(hash, path, info.Size(), info.ModTime().UnixNano())
		}
		return err
	})
	return fmt.Sprintf("%x", hash.Sum(nil)), err
})

// Must runs a tool and returns its standard output; the test fails if the tool does.
func Must(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, stdout, stderr.String())
	}
	return string(stdout)
}

// lockOutput reserves a path against the tests of other packages, which run beside this one.
func lockOutput(t testing.TB, name string, key []string) (output string, unlock func()) {
	t.Helper()
	top := filepath.Join(os.TempDir(), fmt.Sprintf("fpstack-tests-%d", os.Getuid()))
	sum := sha256.Sum256([]byte(strings.Join(key, "\x00")))
	dir := filepath.Join(top, fmt.Sprintf("%x", sum[:8]))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Lstat(top); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
		t.Fatalf("%s is not ours", top)
	}
	lock, err := os.Open(dir)
	if err == nil {
		err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
	}
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, name), func() { _ = lock.Close() }
}
