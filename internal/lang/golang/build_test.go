package golang

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

var everyBuild = flag.Bool("every-build", false, "test every installed Go in every mode, and sample for longer")

// A build is a way to compile a program of testdata/golang. It is stripped unless it has flags.
type build struct {
	version string // such as "1.21"; empty for the go on PATH
	arch    string // empty for this machine's
	mode    string // for -buildmode
	flags   string // in place of those that strip it
}

func (b build) String() string {
	return strings.Join(strings.Fields("go"+b.version+" "+b.arch+" "+b.mode+" "+b.flags), "-")
}

func tools() string { return cmp.Or(os.Getenv("FPSTACK_TOOLS"), "/opt/fpstack-tools") }

// eachBuild runs a test for the usual builds or, with -every-build, for each version in each of these ways.
func eachBuild(t *testing.T, usual, ways []build, test func(*testing.T, build)) {
	builds := usual
	if *everyBuild {
		builds = append([]build(nil), ways...)
		installed, _ := filepath.Glob(tools() + "/go1.*")
		for _, dir := range installed {
			for _, way := range ways {
				way.version = strings.TrimPrefix(filepath.Base(dir), "go")
				builds = append(builds, way)
			}
		}
	}
	for _, b := range builds {
		t.Run(b.String(), func(t *testing.T) { test(t, b) })
	}
}

func (b build) compile(t testing.TB, program string) string {
	t.Helper()
	compiler := "go"
	if b.version != "" {
		compiler = tools() + "/go" + b.version + "/bin/go"
	}
	compiler = testprog.Need(t, compiler)
	if program == "mixed" && b.arch == "386" {
		testprog.NeedC(t, "cc", "-m32")
	}
	dir := testprog.Path("testdata/golang/" + program)
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(compiler, args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "GOROOT=", "GOFLAGS=", "GOTOOLCHAIN=local", "GOARCH="+b.arch, "CC=cc", "CGO_ENABLED=0")
		if program == "mixed" || strings.HasPrefix(program, "plugin") {
			cmd.Env = append(cmd.Env, "CGO_ENABLED=1", "CGO_CPPFLAGS=-idirafter /usr/include/x86_64-linux-gnu") // for -m32 without gcc-multilib
		}
		return cmd
	}
	key := []string{b.String(), testprog.Must(t, command("version"))}
	sources, _ := filepath.Glob(dir + "/*")
	for _, source := range sources {
		text, err := os.ReadFile(source)
		if err != nil {
			t.Fatal(err)
		}
		key = append(key, string(text))
	}
	strip := "-ldflags=-s -w"
	if program == "mixed" {
		strip = "-ldflags=-w" // the names of C functions are in the symbol table alone
	}
	if b.flags != "" {
		strip = b.flags
	}
	return testprog.Cached(t, program, append(key, strip), func(output string) {
		testprog.Must(t, command("build", "-buildvcs=false", strip, "-buildmode="+cmp.Or(b.mode, "default"), "-o", output))
	})
}

// start runs a program, or for a library, a C program that loads it.
func (b build) start(t testing.TB, program string, args ...string) *testprog.Program {
	t.Helper()
	path := b.compile(t, program)
	if b.mode == "c-shared" {
		return testprog.Start(t, testprog.C(t, "golang/host.c", "-ldl"), path)
	}
	return testprog.Start(t, path, args...)
}
