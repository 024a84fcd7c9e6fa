package hotspot_test

import (
	"archive/zip"
	"context"
	"encoding/json"
	"flag"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
)

var realPrograms = flag.Int("real", 0, "take this many samples of javac and of Jetty; that needs libjetty9-java and openjdk-17-source")

func needRealPrograms(t *testing.T) {
	if *realPrograms == 0 {
		t.Skip("this takes -real 20000")
	}
}

// capturedStacks returns the stacks of a speedscope file, without their weights. Each is at least one capture.
func capturedStacks(t *testing.T, path string) (stacks []string) {
	var file struct {
		Shared   struct{ Frames []struct{ Name string } }
		Profiles []struct{ Samples [][]int }
	}
	if err := json.Unmarshal(testprog.ReadFile(t, path), &file); err != nil {
		t.Fatal(err)
	}
	for _, thread := range file.Profiles {
		for _, sample := range thread.Samples {
			var names []string
			for _, i := range sample {
				names = append(names, file.Shared.Frames[i].Name)
			}
			if len(names) > 0 && names[len(names)-1] != "[not sampled]" {
				stacks = append(stacks, strings.Join(names, ";"))
			}
		}
	}
	return stacks
}

// checkWhole runs "fpstack record" until it has made enough captures, of which 99.5% must be whole.
func checkWhole(t *testing.T, wanted string, target ...any) {
	path := filepath.Join(testprog.TempDir(t), "profile.speedscope.json")
	total, short, matching := 0, 0, 0
	for total < *realPrograms {
		result := testprog.Fpstack(t, append([]any{"record", "-F", 4000, "--no-lines", "-o", path}, target...)...)
		if result.Status != 0 {
			t.Fatal(result.Stderr)
		}
		for _, stack := range capturedStacks(t, path) {
			total++
			if strings.Contains(stack, wanted) {
				matching++
			}
			if langtest.Admits(stack) {
				short++
				t.Logf("short: %.300s", stack)
			}
		}
	}
	t.Logf("of %d captures, %d%% are in %s, and %d are short: %.2f%% are whole",
		total, 100*matching/total, wanted, short, 100-100*float64(short)/float64(total))
	if short*200 > total || matching*10 < total {
		t.Fail()
	}
}

// unpackSources writes the JDK's own java.util to a directory, and returns its files.
func unpackSources(t *testing.T, j jdk, dir string) []string {
	javac, err := filepath.EvalSymlinks(j.tool(t, "javac"))
	if err != nil {
		t.Fatal(err)
	}
	archive, module := "../../lib/src.zip", "java.base"
	if j == 8 {
		archive, module = "../../src.zip", "."
	}
	sources, err := zip.OpenReader(filepath.Join(javac, archive))
	if err != nil {
		t.Fatal(err)
	}
	defer sources.Close()
	util, _ := fs.Sub(sources, filepath.Join(module, "java/util"))
	if err := os.CopyFS(filepath.Join(dir, "java/util"), util); err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(dir, "java/util/*.java"))
	return files
}

func TestJavac(t *testing.T) {
	needRealPrograms(t)
	eachJDK(t, 8, func(t *testing.T, j jdk) {
		sources, out := testprog.TempDir(t), testprog.TempDir(t)
		// With nice the sampler gets its turns, and so more captures from each run.
		command := []any{"--", "nice", j.tool(t, "javac"), "-J-Xmx400m", "-nowarn", "-XDignore.symbol.file", "-implicit:none", "-d", out}
		if j > 8 {
			command = append(command, "--patch-module", "java.base="+sources)
		}
		for _, file := range unpackSources(t, j, sources) {
			command = append(command, file)
		}
		checkWhole(t, "com.sun.tools.javac.Main.main", command...)
	})
}

func TestJetty(t *testing.T) {
	needRealPrograms(t)
	var jars []string
	for _, name := range strings.Fields("servlet-api jetty9-server jetty9-servlet jetty9-security jetty9-http jetty9-io jetty9-util") {
		jars = append(jars, testprog.NeedFile(t, "/usr/share/java/"+name+".jar", "libjetty9-java"))
	}
	dir := testprog.TempDir(t)
	path := strings.Join(append(jars, dir), ":")
	testprog.Must(t, exec.Command(jdk(17).tool(t, "javac"), "--release", "8", "-cp", path, "-d", dir, testprog.Path("testdata/java/Site.java")))
	if err := os.WriteFile(filepath.Join(dir, "page.txt"), testprog.ReadFile(t, testprog.Path("testdata/java/Site.java")), 0o644); err != nil {
		t.Fatal(err)
	}
	eachJDK(t, 8, func(t *testing.T, j jdk) {
		p := testprog.Start(t, "nice", j.tool(t, "java"), "-Xmx128m", "-Dorg.eclipse.jetty.LEVEL=WARN", "-cp", path, "Site", dir)
		url := p.Line()
		ctx, stop := context.WithCancel(t.Context())
		var clients sync.WaitGroup
		defer clients.Wait()
		defer stop()
		for _, page := range []string{"page.txt", "", "missing"} {
			clients.Go(func() { fetchUntil(ctx, url+page) })
		}
		checkWhole(t, "org.eclipse.jetty.server.Server.handle", "-p", p.PID, "-d", "5s")
	})
}

func fetchUntil(ctx context.Context, url string) {
	client := http.Client{Transport: &http.Transport{}}
	for ctx.Err() == nil {
		if response, err := client.Get(url); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	}
}
