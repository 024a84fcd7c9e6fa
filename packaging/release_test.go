package main

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

// native packages the tests' own binary, since -trimpath would compile the standard library again.
func native(t *testing.T) *release {
	t.Helper()
	binary := testprog.StaticBinary(t)
	r, err := gather(runtime.GOARCH, binary, binary)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func save(t *testing.T, f file) (dir, path string) {
	t.Helper()
	dir = testprog.TempDir(t)
	path = filepath.Join(dir, f.name)
	if err := os.WriteFile(path, f.content, 0o644); err != nil {
		t.Fatal(err)
	}
	return dir, path
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// wantDump has a binary dump a shell that waits for input.
func wantDump(t *testing.T, binary string) {
	t.Helper()
	shell := testprog.Start(t, "/bin/sh", "-c", "echo ready; read line")
	shell.AwaitBlocked(1)
	cmd := testprog.FpstackCommand(t, shell.PID)
	cmd.Path, cmd.Dir = binary, "/"
	if got := testprog.Run(t, cmd); got.Status != 0 || !strings.Contains(got.Stdout, "read on fd 0") || !strings.Contains(got.Stdout, "#2 ") {
		t.Errorf("%s: %+v", binary, got)
	}
}

func TestArchive(t *testing.T) {
	testprog.Slow(t)
	dir, archive := save(t, native(t).archive())
	testprog.Must(t, exec.Command("tar", "-xzf", archive, "-C", dir, "--strip-components=1"))
	binary := filepath.Join(dir, "bin/fpstack")
	wantDump(t, binary)

	t.Run("notices", func(t *testing.T) {
		info, err := buildinfo.ReadFile(binary)
		if err != nil || len(info.Deps) == 0 {
			t.Fatal(info, err)
		}
		notices := read(t, dir, noticesPath)
		wanted := []string{"Go: LICENSE", "xxhash/LICENSE.txt"}
		for _, dep := range info.Deps {
			wanted = append(wanted, "==== "+dep.Path+" "+dep.Version+": LICEN")
		}
		for _, want := range wanted {
			if !strings.Contains(notices, want) {
				t.Errorf("no %q", want)
			}
		}
	})

	t.Run("man", func(t *testing.T) {
		man := testprog.Command(testprog.Need(t, "man"), "--warnings", "-l", filepath.Join(dir, manPath))
		man.Env = append(os.Environ(), "LC_ALL=C", "MANWIDTH=120")
		page := testprog.Run(t, man)
		if page.Status != 0 || page.Stderr != "" {
			t.Fatalf("%+v", page)
		}
		text := strings.Join(strings.Fields(page.Stdout), " ")
		for _, command := range []string{"completion", "doctor", "dump", "maps", "record", "report", "top", "trace"} {
			for _, line := range regexp.MustCompile(`(?m)^ .*`).FindAllString(testprog.Fpstack(t, command, "--help").Stdout, -1) {
				if line = strings.Join(strings.Fields(line), " "); !strings.Contains(text, line) {
					t.Errorf("the page lacks this of %s: %s", command, line)
				}
			}
		}
	})
}

func TestDeb(t *testing.T) {
	testprog.Slow(t)
	dpkg := testprog.Need(t, "dpkg-deb")
	r := native(t)
	r.version = "1.2.0-rc1+dirty"
	dir, deb := save(t, r.deb())
	if got := testprog.Must(t, exec.Command(dpkg, "--show", deb)); got != "fpstack\t1.2.0~rc1+dirty\n" {
		t.Errorf("the package is %q", got)
	}
	root := filepath.Join(dir, "root")
	testprog.Must(t, exec.Command(dpkg, "--raw-extract", deb, root))
	verify := exec.Command("md5sum", "--check", "DEBIAN/md5sums")
	verify.Dir = root
	checked := testprog.Must(t, verify)
	for _, want := range []string{"man1/fpstack.1.gz", "completions/fpstack", "fpstack.fish", "zsh/vendor-completions/_fpstack", "fpstack/copyright"} {
		if !strings.Contains(checked, want+": OK") {
			t.Errorf("no %s in:\n%s", want, checked)
		}
	}
	wantDump(t, filepath.Join(root, "usr/bin/fpstack"))
}

func TestAloneInAnEmptyRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can mount /proc and change the root")
	}
	root := testprog.TempDir(t)
	const script = `cp "$1" fpstack && mkdir proc && mount -t proc proc proc &&
		exec env -i "$(command -v chroot)" --userspec=65534:65534 . /fpstack --dump-after 1ms --kill -- /fpstack report -`
	cmd := exec.Command("sh", "-c", script, "sh", testprog.StaticBinary(t))
	cmd.Dir, cmd.SysProcAttr = root, &syscall.SysProcAttr{Setpgid: true, Unshareflags: syscall.CLONE_NEWNS}
	// The inner fpstack waits for input that never comes, and the outer one dumps it.
	if _, err := cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if got := testprog.Run(t, cmd); got.Status != 128+9 || !strings.Contains(got.Stderr, "#0 ") {
		t.Errorf("%+v", got)
	}
}

func TestInstallWithCgo(t *testing.T) {
	testprog.Slow(t)
	testprog.Need(t, "gcc")
	dir := testprog.TempDir(t)
	install := exec.Command("go", "install", "./cmd/fpstack")
	install.Dir, install.Env = testprog.Path("."), append(os.Environ(), "CGO_ENABLED=1", "GOBIN="+dir)
	if output, err := install.CombinedOutput(); err != nil || strings.Contains(string(output), "warning") {
		t.Fatalf("%v\n%s", err, output)
	}
	binary := filepath.Join(dir, "fpstack")
	if version := testprog.Must(t, exec.Command(binary, "--version")); !strings.Contains(version, "CGO_ENABLED=0") {
		t.Errorf("it does not say how to get a static one: %s", version)
	}
	wantDump(t, binary)
}
