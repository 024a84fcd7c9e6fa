package ruby

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

// A build is an installed Ruby.
type build struct {
	Path, Version    string
	Headers, Machine string // directories of headers
	Series           series
	HasYJIT          bool
	flags            []string
}

// builds finds Debian's and conda-forge's interpreters, or those that FPSTACK_RUBIES lists.
var builds = sync.OnceValue(func() (found []build) {
	patterns := strings.Fields(cmp.Or(os.Getenv("FPSTACK_RUBIES"), "/usr/bin/ruby "+testprog.Tools("ruby-*/bin/ruby")))
	const describe = `major, minor = RUBY_VERSION.split(".").map(&:to_i)
puts JSON.generate(Version: RUBY_VERSION, Series: 100 * major + minor, HasYJIT: RUBY_DESCRIPTION.include?("+YJIT"),
	Headers: RbConfig::CONFIG["rubyhdrdir"], Machine: RbConfig::CONFIG["rubyarchhdrdir"])`
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			b := build{Path: path}
			out, _ := exec.Command(path, "--yjit", "--disable-gems", "-rjson", "-rrbconfig", "-e", describe).Output()
			if json.Unmarshal(out, &b) != nil || b.Series >= v3_1 { // one that does not answer fails its tests
				found = append(found, b)
			}
		}
	}
	return found
})

func (b build) name() string {
	return b.Version + "_" + filepath.Base(filepath.Dir(filepath.Dir(b.Path)))
}

// eachBuild runs a test on every interpreter.
func eachBuild(t *testing.T, test func(*testing.T, build)) {
	testprog.Slow(t)
	if len(builds()) == 0 {
		testprog.Missing(t, "no Ruby from 3.1 on is installed")
	}
	for _, b := range builds() {
		t.Run(b.name(), func(t *testing.T) {
			t.Parallel()
			test(t, b)
		})
	}
}

// eachMode is eachBuild with and without YJIT.
func eachMode(t *testing.T, test func(*testing.T, build)) {
	eachBuild(t, func(t *testing.T, b build) {
		t.Run("interpreted", func(t *testing.T) { test(t, b) })
		if b.HasYJIT {
			b.flags = []string{"--yjit", "--yjit-call-threshold=2"}
			if b.Series == v3_1 {
				b.flags = append(b.flags, "--yjit-exec-mem-size=4") // it fills all of that at the start
			}
			t.Run("yjit", func(t *testing.T) { test(t, b) })
		}
	})
}

// command runs a script of testdata/ruby, with the native extension as its first argument.
func (b build) command(t *testing.T, script string, args ...string) *exec.Cmd {
	dir := testprog.TempDir(t)
	testprog.NeedFile(t, b.Headers+"/ruby.h", "ruby-dev")
	extension := testprog.C(t, "ruby/native.c", "-shared", "-fPIC", "-I"+b.Headers, "-I"+b.Machine)
	for name, from := range map[string]string{script: testprog.Path("testdata/ruby/" + script), "native.so": extension} {
		if err := os.WriteFile(filepath.Join(dir, name), testprog.ReadFile(t, from), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	words := append([]string{"--disable-gems"}, b.flags...)
	return testprog.Command(b.Path, append(append(words, dir+"/"+script, dir+"/native.so"), args...)...)
}

func fpstack(t *testing.T, args ...any) string {
	t.Helper()
	result := testprog.Fpstack(t, args...)
	if result.Status != 0 {
		t.Fatalf("fpstack %v: %+v", args, result)
	}
	return result.Stdout
}
