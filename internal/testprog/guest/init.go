package guest

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

const (
	argumentsFile = "/arguments"
	insideMark    = "FPSTACK_GUEST"
	binary        = "/bin/fpstack"
	lastWords     = "the guest's tests ended with status "
)

// Inside reports whether this is a guest.
func Inside() bool { return os.Getenv(insideMark) != "" }

// Main is the TestMain of a package that has tests in guests.
func Main(m *testing.M) {
	if os.Getpid() != 1 || os.Args[0] != "/init" {
		os.Exit(m.Run())
	}
	status, err := runAsInit()
	if err != nil {
		fmt.Println(err)
	}
	fmt.Printf("\n%s%d\n", lastWords, status)
	for { // until the host ends the emulator
		_ = syscall.Pause()
	}
}

// runAsInit sets the system up, and runs the tests as a child so as to be free to reap orphans.
func runAsInit() (status int, err error) {
	for dir, kind := range map[string]string{"/proc": "proc", "/dev": "devtmpfs", "/tmp": "tmpfs"} {
		err = errors.Join(err, os.MkdirAll(dir, 0o755), syscall.Mount(kind, dir, kind, 0, ""))
	}
	arguments, readErr := os.ReadFile(argumentsFile)
	if err = errors.Join(err, readErr, os.Chmod("/", 0o755)); err != nil {
		return 1, err
	}
	tests, err := syscall.ForkExec("/init", strings.Split(string(arguments), "\n"), &syscall.ProcAttr{
		Env:   []string{insideMark + "=1", "CI=true", "PATH=/bin", "FPSTACK_BINARY=" + binary},
		Files: []uintptr{0, 1, 2},
	})
	for err == nil || errors.Is(err, syscall.EINTR) {
		var ended int
		var how syscall.WaitStatus
		if ended, err = syscall.Wait4(-1, &how, syscall.WALL, nil); ended == tests {
			return how.ExitStatus(), nil
		}
	}
	return 1, err
}
