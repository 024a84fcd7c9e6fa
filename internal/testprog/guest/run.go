package guest

import (
	"bufio"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/testprog"
)

// Run boots a guest that has these files and fpstack, and runs the calling test in it, as root.
// The test tells where it is by [Inside]. Flags, and the subtests that -run chooses, carry over.
func Run(t *testing.T, m Machine, files Files) {
	t.Helper()
	testprog.Slow(t)
	qemu := testprog.Need(t, m.qemu)
	if _, err := os.Stat(m.kernel()); err != nil {
		testprog.Missing(t, "no kernel for the guest (see docs/architectures.md): %v", err)
	}
	dir := t.TempDir()
	files[binary] = testprog.Go(t, "./cmd/fpstack", "GOARCH="+m.GOARCH, "-ldflags=-s")
	files["/init"] = filepath.Join(dir, "init")
	build := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-s", "-o", files["/init"])
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH="+m.GOARCH)
	testprog.Must(t, build)

	initramfs := filepath.Join(dir, "initramfs")
	data, err := pack(files, append([]string{"tests"}, TestArguments(t)...))
	if err == nil {
		err = os.WriteFile(initramfs, data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	boot(t, exec.Command(qemu, m.arguments(initramfs)...))
}

// TestArguments returns the arguments that have a test binary run this test again.
func TestArguments(t *testing.T) []string {
	pattern := "^" + t.Name() + "$"
	if _, subtests, ok := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); ok {
		pattern += "/" + subtests
	}
	args := []string{"-test.v", "-test.run=" + pattern}
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") || f.Name == "test.skip" {
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	return args
}

// boot logs the console until the tests have ended.
func boot(t *testing.T, qemu *exec.Cmd) {
	console, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer console.Close()
	qemu.Stdout, qemu.Stderr, qemu.SysProcAttr = write, write, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	err = qemu.Start()
	_ = write.Close()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = qemu.Process.Kill(), qemu.Wait() }()

	const longestSilence = 5 * time.Minute
	passed := false
	for lines := bufio.NewReader(console); ; {
		_ = console.SetReadDeadline(time.Now().Add(longestSilence))
		line, err := lines.ReadString('\n')
		if err != nil {
			t.Fatalf("the guest did not finish: %v\n%s", err, line)
		}
		line = strings.TrimRight(line, "\r\n")
		if status, ended := strings.CutPrefix(line, lastWords); ended {
			if status != "0" || !passed {
				t.Error(line)
			}
			return
		}
		passed = passed || strings.HasPrefix(line, "--- PASS: "+t.Name()+" ")
		_, _ = t.Output().Write([]byte("| " + line + "\n"))
	}
}
