package hotspot_test

import (
	"flag"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/internal/testprog/guest"
)

var inGuest = flag.Bool("arm64", false, "run Debian's JDK 17 in an arm64 guest; internal/testprog/guest/build/extras.sh fetches it")

func TestMain(m *testing.M) { guest.Main(m) }

func TestARM64(t *testing.T) {
	if !*inGuest {
		t.Skip("this takes -arm64")
	}
	const home, library = "/usr/lib/jvm/java-17-openjdk-arm64", "/natives.so"
	if !guest.Inside() {
		root := testprog.Tools("guests/arm64-java")
		files := guest.Files{"/Locks": classes(t, "Locks"), "/Chains": classes(t, "Chains"), library: nativesBy(t, "aarch64-linux-gnu-gcc")}
		for _, path := range []string{"/lib", "/usr/lib/aarch64-linux-gnu", "/etc/java-17-openjdk", home} {
			files[path] = root + path
		}
		guest.Run(t, guest.ARM64, files)
		return
	}
	start := func(t *testing.T, options, program string) *testprog.Program {
		return testprog.Start(t, home+"/bin/java", append(strings.Fields(options), "-Xmx32m", "-Dfile.encoding=UTF-8", "-cp", "/"+program, program, library)...)
	}
	t.Run("locks", func(t *testing.T) {
		p := start(t, "", "Locks")
		awaitLocks(t, p)
		dump := testprog.Dump(t, p.PID, "--no-lines")
		if diff := cmp.Diff(findingsOfLocks, findings(&dump)); diff != "" {
			t.Errorf("the findings:\n%s", diff)
		}
		checkStackTraces(t, p, javaThreads(t, &dump))
	})
	for name, options := range map[string]string{"default": "", "mixed": mixedMode} {
		t.Run(name, func(t *testing.T) {
			p := start(t, options, "Chains")
			langtest.CheckSamples(t, *samples, []string{"Chains.run;"}, func() string {
				return testprog.Must(t, testprog.FpstackCommand(t, "record", "-p", p.PID, "--thread", "^chains$", "-F", 199, "-d", "10s", "--no-lines", "--format", "folded"))
			}, judgeChains())
		})
	}
}
