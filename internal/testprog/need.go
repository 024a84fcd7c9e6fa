package testprog

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Missing skips the test for lack of something; in CI, which installs everything, it fails.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Slow skips the test under -short. It is for any that takes over half a second, or starts a guest or a browser.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it is too slow for -short")
	}
}

// Tools returns a path among what .ci/setup.d installs.
func Tools(relative string) string {
	return filepath.Join(cmp.Or(os.Getenv("FPSTACK_TOOLS"), "/opt/fpstack-tools"), relative)
}

// quickTools is all that the tests use under -short: the C compiler, and utilities that start at once.
var quickTools = strings.Fields("go cc gcc nm objcopy objdump readelf strip bash nsenter setarch setpriv taskset unshare gzip xz zstd")

// Need returns the path of the first of these programs that is installed. Under -short, most skip the test.
func Need(t testing.TB, names ...string) string {
	t.Helper()
	if !slices.Contains(quickTools, filepath.Base(names[0])) {
		Slow(t)
	}
	for _, name := range names {
		for _, candidate := range []string{name, "/usr/sbin/" + name} {
			if path, err := exec.LookPath(candidate); err == nil {
				return path
			}
		}
	}
	Missing(t, "%s is not installed", names[0])
	return ""
}

// NeedFile returns the path of a file or directory, which the named package installs.
func NeedFile(t testing.TB, path, pkg string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		Missing(t, "%s is not installed: %v", pkg, err)
	}
	return path
}

// NeedRoot is for a test whose setting up takes root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Getuid() != 0 {
		Missing(t, "setting this up takes root")
	}
}

// NeedC checks that the compiler can build a program with these flags, such as "-m32" or "-include sys/sdt.h".
// [Compile] does so by itself; this is for other builds, such as cgo's.
func NeedC(t testing.TB, compiler string, flags ...string) {
	t.Helper()
	needBuild(t, Need(t, compiler), append([]string{"-x", "c", "-", "-x", "none"}, flags...))
}

// needToolchain tells a build that failed for lack of a header or library from one whose source is wrong.
func needToolchain(t testing.TB, compiler, source string, flags []string) {
	t.Helper()
	if language, known := map[string]string{".c": "c", ".cc": "c++"}[filepath.Ext(source)]; known {
		needBuild(t, compiler, slices.Concat([]string{"-E", source}, flags))
		needBuild(t, compiler, slices.Concat([]string{"-x", language, "-", "-x", "none"}, flags))
	}
}

// needBuild runs a compiler with an empty program as its standard input.
func needBuild(t testing.TB, compiler string, args []string) {
	t.Helper()
	cmd := exec.Command(compiler, append(args, "-o", "empty")...)
	cmd.Dir, cmd.Stdin = t.TempDir(), strings.NewReader("int main(void) { return 0; }\n")
	if text, err := cmd.CombinedOutput(); err != nil {
		Missing(t, "%s lacks a header, library or option:\n%s", compiler, text)
	}
}
