package diagnose_test

import (
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

// linkedIn builds a program against a C library that is unpacked under root, with its files in libraries.
func linkedIn(t testing.TB, name, root, libraries string) string {
	if runtime.GOARCH != "amd64" {
		t.Skip("the other C libraries are for x86-64")
	}
	testprog.Slow(t)
	libraries = testprog.NeedFile(t, filepath.Join(root, libraries), filepath.Base(root))
	return glibc(t, name, "-fno-reorder-blocks-and-partition", "--sysroot="+root, "-B"+root+"/usr/lib64", "-B"+libraries, "-L"+libraries,
		"-idirafter", "/usr/include", "-idirafter", "/usr/include/x86_64-linux-gnu", // for the kernel's headers
		"-Wl,-rpath,"+libraries, "-Wl,--dynamic-linker="+libraries+"/ld-linux-x86-64.so.2")
}

func oldestGlibc(t testing.TB, name string) string {
	return linkedIn(t, name, testprog.Tools("glibc-2.28/x86_64-conda-linux-gnu/sysroot"), "lib64")
}

// newestGlibc has no debug files, so that most of its functions have no name.
func newestGlibc(t testing.TB, name string) string {
	return linkedIn(t, name, testprog.Tools("glibc-newest"), "usr/lib/x86_64-linux-gnu")
}

var otherGlibcs = map[string]func(testing.TB, string) string{"oldest": oldestGlibc, "newest": newestGlibc}

func TestHangsWithOtherGlibcs(t *testing.T) {
	for version, build := range otherGlibcs {
		for scene, want := range scenes {
			if version == "oldest" && scene == "main-exited" {
				continue // pthread_exit loads libgcc_s, and this machine's needs a newer glibc
			}
			t.Run(version+"/"+scene, func(t *testing.T) {
				t.Parallel()
				p := settled(t, append([]string{build(t, "hang")}, strings.Fields(scene)...)...)
				expectStory(t, testprog.DumpAll(t, "-f", "--no-lines", p.PID), inDirectory(want, p.Cmd.Dir))
			})
		}
	}
}

func TestCrashesWithOtherLibcs(t *testing.T) {
	builds := maps.Clone(otherGlibcs)
	builds["musl"] = musl
	// The other scenes ask nothing of the library. musl keeps no message of an abort.
	common := []string{"thread-null", "abort", "overflow", "thread-overflow", "handler-overflow", "reraised", "aborted"}
	for libc, build := range builds {
		for _, c := range crashes {
			wanted := slices.Contains(common, c.scene) || libc != "musl" && (c.scene == "assert" || c.scene == "double-free")
			if !wanted || c.onlyOn != "" && c.onlyOn != runtime.GOARCH {
				continue
			}
			t.Run(libc+"/"+c.scene, func(t *testing.T) {
				testprog.Slow(t)
				t.Parallel()
				result, reports, dir := launch(t, "--no-lines", "--", build(t, "crash"), c.scene)
				if len(reports) != 1 {
					t.Fatalf("reported %+v\n%+v", reports, result)
				}
				c.check(t, reports[0])
				cores, _ := filepath.Glob(dir + "/core*")
				for _, core := range cores {
					c.check(t, testprog.Dump(t, "--no-lines", core))
				}
			})
		}
	}
}

// From glibc 2.42 a thread's guard is no mapping, and the kernel merges the stacks of threads into one.
func TestSizeOfAnOverflowedStack(t *testing.T) {
	for version, build := range map[string]func(testing.TB, string) string{
		"system": func(t testing.TB, name string) string { return glibc(t, name) }, "newest": newestGlibc,
	} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			result, reports, _ := launch(t, "--no-lines", "--", build(t, "neighbours"))
			if len(reports) != 1 {
				t.Fatalf("reported %+v\n%+v", reports, result)
			}
			crashCase{crash: `SIGSEGV\|SEGV_\w+\|\|` + overflow + `256 KiB\|`, functions: `^(descend ){200,}overflow `}.check(t, reports[0])
		})
	}
}
