package hotspot_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

var (
	jdks  = flag.String("jdks", "8,17,25", "the JDKs to test; .ci/setup.d/java.sh installs any")
	sweep = flag.Bool("sweep", false, "run every mode and collector on every JDK")
)

// A jdk is one by its number. 17 is Debian's.
type jdk int

// eachJDK runs a test on those from the oldest on. JVMs are costly, so they run one at a time.
func eachJDK(t *testing.T, oldest jdk, test func(*testing.T, jdk)) {
	testprog.Slow(t)
	for number := range strings.SplitSeq(*jdks, ",") {
		n, err := strconv.Atoi(number)
		if err != nil {
			t.Fatal(err)
		}
		if jdk(n) >= oldest {
			t.Run("JDK"+number, func(t *testing.T) { test(t, jdk(n)) })
		}
	}
}

func (j jdk) tool(t testing.TB, name string) string {
	if j != 17 {
		return testprog.NeedFile(t, testprog.Tools(fmt.Sprintf("java-%d/bin/%s", j, name)), ".ci/setup.d/java.sh "+strconv.Itoa(int(j)))
	}
	found, _ := filepath.Glob("/usr/lib/jvm/java-17-openjdk-*/bin/" + name)
	if len(found) == 0 {
		testprog.Missing(t, "openjdk-17-jdk-headless is not installed")
	}
	return found[0]
}

// classes compiles a program of testdata/java, and returns its class path.
func classes(t testing.TB, program string) string {
	compiler, release := jdk(17), "8"
	if program == "Virtual" {
		compiler, release = 25, "21"
	}
	source := testprog.Path("testdata/java/" + program + ".java")
	return filepath.Dir(testprog.Cached(t, program+".class", []string{string(testprog.ReadFile(t, source))}, func(output string) {
		testprog.Must(t, exec.Command(compiler.tool(t, "javac"), "-J-XX:TieredStopAtLevel=1", "--release", release, "-d", filepath.Dir(output), source))
	}))
}

func natives(t testing.TB) string { return nativesBy(t, "cc") }

func nativesBy(t testing.TB, compiler string) string {
	include := filepath.Join(filepath.Dir(jdk(17).tool(t, "javac")), "../include")
	return testprog.Compile(t, compiler, "java/natives.c", "-g", "-O2", "-shared", "-fPIC", "-I"+include, "-I"+include+"/linux")
}

// start runs a program until it is ready. The options are separated by spaces.
func (j jdk) start(t testing.TB, options, program string, args ...string) *testprog.Program {
	if j == 11 && strings.Contains(options, "ZGC") {
		options += " -Xmx128m" // or it does not start
	}
	if j >= 22 {
		options += " --enable-native-access=ALL-UNNAMED"
	}
	if j >= 23 {
		options += " --sun-misc-unsafe-memory-access=allow"
	}
	command := slices.Concat([]string{j.tool(t, "java"), "-Xmx32m", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"},
		strings.Fields(options), []string{"-cp", classes(t, program), program}, args)
	p := coretest.Spawn(t, command...)
	t.Cleanup(func() {
		left, _ := filepath.Glob(fmt.Sprintf("/tmp/hsperfdata_*/%d", p.PID))
		for _, path := range append(left, fmt.Sprintf("/tmp/.java_pid%d", p.PID), fmt.Sprintf("/tmp/perf-%d.map", p.PID)) {
			_ = os.Remove(path)
		}
	})
	p.Expect("ready")
	return p
}

func javaFrames(frames []stack.Frame) []stack.Frame {
	return slices.DeleteFunc(slices.Clone(frames), func(f stack.Frame) bool { return f.Lang != stack.Java })
}

func threadsByName(p *stack.Process) map[string]*stack.Thread {
	byName := map[string]*stack.Thread{}
	for i := range p.Threads {
		if t := &p.Threads[i]; t.RuntimeName != "" {
			byName[t.RuntimeName] = t
		}
	}
	return byName
}
