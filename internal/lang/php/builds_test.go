package php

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

// An installed is one PHP.
type installed struct {
	Path, Version string
	OPcache       string // the extension's file; empty if it is built in
	flags         []string
}

// builds finds Debian's and conda-forge's interpreters, or those that FPSTACK_PHPS lists.
var builds = sync.OnceValue(func() (found []installed) {
	patterns := strings.Fields(cmp.Or(os.Getenv("FPSTACK_PHPS"), "/usr/bin/php "+testprog.Tools("php-*/bin/php")))
	const describe = `$dir = dirname(PHP_BINARY, 2);
$files = array_merge(glob(strtok(PHP_EXTENSION_DIR, "\0") . "/opcache.so"), glob("$dir/lib/php/*/opcache.so"), glob("$dir/lib/php/*/*/opcache.so"));
echo json_encode(["Version" => PHP_VERSION . (PHP_ZTS ? "ts" : ""), "OPcache" => $files[0] ?? ""]);`
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			b := installed{Path: path}
			out, _ := exec.Command(path, "-n", "-r", describe).Output()
			if json.Unmarshal(out, &b) != nil || b.Version >= "8.1" { // one that does not answer fails its tests
				found = append(found, b)
			}
		}
	}
	return found
})

// eachBuild runs a test on every interpreter.
func eachBuild(t *testing.T, test func(*testing.T, installed)) {
	testprog.Slow(t)
	if len(builds()) == 0 {
		testprog.Missing(t, "no PHP from 8.1 on is installed")
	}
	for _, b := range builds() {
		t.Run(b.Version, func(t *testing.T) {
			t.Parallel()
			test(t, b)
		})
	}
}

// eachMode is eachBuild without OPcache, and with it and each of its JITs.
func eachMode(t *testing.T, test func(*testing.T, installed)) {
	eachBuild(t, func(t *testing.T, b installed) {
		t.Run("interpreted", func(t *testing.T) { test(t, b) })
		for _, jit := range []string{"tracing", "function"} {
			// It would pass over a file that has just been written.
			b.flags = []string{
				"-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=8M", "-dopcache.jit=" + jit,
				"-dopcache.memory_consumption=16", "-dopcache.file_update_protection=0",
			}
			if b.OPcache != "" {
				b.flags = append(b.flags, "-dzend_extension="+b.OPcache)
			}
			t.Run(jit, func(t *testing.T) { test(t, b) })
		}
	})
}

// copyScripts returns a directory with the scripts of testdata/php, which an ordinary user can read.
func copyScripts(t *testing.T) string {
	dir := testprog.TempDir(t)
	scripts, _ := filepath.Glob(testprog.Path("testdata/php/*.php"))
	for _, script := range scripts {
		write(t, filepath.Join(dir, filepath.Base(script)), string(testprog.ReadFile(t, script)))
	}
	return dir
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func (b installed) command(t *testing.T, script string, args ...string) *exec.Cmd {
	words := append([]string{"-n"}, b.flags...)
	return testprog.Command(b.Path, append(append(words, copyScripts(t)+"/"+script), args...)...)
}

func fpstack(t *testing.T, args ...any) string {
	t.Helper()
	result := testprog.Fpstack(t, args...)
	if result.Status != 0 {
		t.Fatalf("fpstack %v: %+v", args, result)
	}
	return result.Stdout
}
