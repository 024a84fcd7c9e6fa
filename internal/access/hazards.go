package access

import (
	"bytes"
	"debug/elf"
	"io"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
)

// Hazards finds the programs that behave differently under a tracer that stays attached.
type Hazards struct{ known map[fileID]bool }

type fileID struct{ device, inode uint64 }

// Of returns a warning about the program that a traced process has just executed, once for each file.
func (h *Hazards) Of(pid int) string {
	exe := procfs.Path(pid) + "/exe"
	path, err := os.Readlink(exe)
	if err != nil {
		// The kernel hides a program that is set-uid, even if it has not got its privilege.
		stat, _ := procfs.ReadStat(pid)
		return h.once(fileID{inode: stat.Started}, stat.Name+" is set-uid or unreadable: under a tracer it runs without its privilege")
	}
	info, err := os.Stat(exe)
	if err != nil {
		return ""
	}
	file := info.Sys().(*syscall.Stat_t)
	id := fileID{file.Dev, file.Ino}
	if h.known[id] {
		return ""
	}
	names := dynamicNames(exe)
	has := func(name string) bool { return bytes.Contains(names, []byte(name+"\x00")) }
	warning := ""
	switch {
	case privileged(exe, file):
		warning = path + " is set-uid or has capabilities: under a tracer it runs without them"
	case (has("__asan_init") || has("__lsan_init") || bytes.Contains(names, []byte("liblsan."))) &&
		!strings.Contains(os.Getenv("ASAN_OPTIONS")+os.Getenv("LSAN_OPTIONS"), "detect_leaks=0"):
		warning = path + " has LeakSanitizer, which fails at exit under a tracer"
	case has("\x00ptrace") && !has("__sanitizer_print_stack_trace"):
		warning = path + " uses ptrace, and cannot trace a process that we are attached to"
	}
	return h.once(id, warning)
}

func (h *Hazards) once(id fileID, warning string) string {
	if h.known[id] {
		return ""
	}
	if h.known == nil {
		h.known = map[fileID]bool{}
	}
	h.known[id] = true
	return warning
}

// privileged reports whether executing a file would raise our privilege. A tracer with CAP_SYS_PTRACE lets it.
func privileged(path string, file *syscall.Stat_t) bool {
	if self, _ := procfs.ReadStatus(os.Getpid()); self.Bit("CapEff", unix.CAP_SYS_PTRACE) {
		return false
	}
	_, err := unix.Getxattr(path, "security.capability", nil)
	return err == nil || file.Mode&unix.S_ISUID != 0 && int(file.Uid) != os.Geteuid() ||
		file.Mode&unix.S_ISGID != 0 && int(file.Gid) != os.Getegid()
}

// dynamicNames returns the names of the symbols and libraries that a program links to.
func dynamicNames(path string) (names []byte) {
	const most = 4 << 20
	defer func() { _ = recover() }() // debug/elf is not meant for hostile files
	file, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	if section := file.Section(".dynstr"); section != nil {
		names, _ = io.ReadAll(io.LimitReader(section.Open(), most))
	}
	return names
}
