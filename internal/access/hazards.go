package access

import (
	"bytes"
	"debug/elf"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
)

// A Hazard is why a program cannot live under a tracer that stays attached.
type Hazard int

// The hazards.
const (
	NoHazard   Hazard = iota
	Privileged        // the kernel runs it without its privilege
	LeakCheck         // at exit it traces its own threads
	Debugger          // it traces other processes
	// Unreadable may be privileged too. It can be run again only if it is known for that before its exec.
	Unreadable
)

// Reason completes a sentence about the program.
func (h Hazard) Reason() string {
	return [...]string{
		"", "is set-uid or has capabilities", "has LeakSanitizer", "uses ptrace",
		"cannot be read: if it is set-uid, it runs without its privilege under a tracer",
	}[h]
}

// Hazards finds such programs, and reads each file once.
type Hazards struct {
	byContent map[fileID]Hazard
	told      map[string]bool
}

type fileID struct{ device, inode uint64 }

// Of judges the program that a traced process has just executed. It gives the program's
// name too, if this is the first time that it has a hazard.
func (h *Hazards) Of(pid int) (hazard Hazard, name string) {
	if h.told == nil {
		h.byContent, h.told = map[fileID]Hazard{}, map[string]bool{}
	}
	exe := procfs.Path(pid) + "/exe"
	name, err := os.Readlink(exe)
	if err != nil {
		stat, _ := procfs.ReadStat(pid)
		if stat.Name == "" || stat.Dead() || stat.Dying {
			return NoHazard, ""
		}
		hazard, name = Unreadable, stat.Name
	} else {
		hazard = h.judge(pid, exe, filepath.Base(name))
	}
	if hazard == NoHazard || h.told[name] {
		return hazard, ""
	}
	h.told[name] = true
	return hazard, name
}

// debuggers are those that make the system call without the C library's function, or in another program.
var debuggers = []string{"dlv", "fpstack", "lldb", "py-spy", "rbspy", "rr"}

func (h *Hazards) judge(pid int, exe, name string) Hazard {
	info, err := os.Stat(exe)
	if err != nil {
		return NoHazard
	}
	if LosesPrivilege(pid, exe) {
		return Privileged
	}
	if slices.Contains(debuggers, name) {
		return Debugger
	}
	file := info.Sys().(*syscall.Stat_t)
	id := fileID{file.Dev, file.Ino}
	hazard, known := h.byContent[id]
	if !known {
		hazard = hazardByContent(exe)
		h.byContent[id] = hazard
	}
	if hazard == Debugger {
		return hazard
	}
	environment, _ := os.ReadFile(procfs.Path(pid) + "/environ")
	for setting := range bytes.SplitSeq(environment, []byte{0}) {
		switch key, value, _ := bytes.Cut(setting, []byte("=")); string(key) {
		case "LD_PRELOAD":
			if containsAny(value, "libasan", "liblsan", "libclang_rt.asan") {
				hazard = LeakCheck
			}
		case "ASAN_OPTIONS", "LSAN_OPTIONS":
			if containsAny(value, "detect_leaks=0", "detect_leaks=false") && !containsAny(environment, "detect_leaks=1", "detect_leaks=true") {
				return NoHazard
			}
		}
	}
	return hazard
}

// LosesPrivilege reports whether a file would give a process privilege if it were executed with
// no tracer. One with CAP_SYS_PTRACE does not take that away.
func LosesPrivilege(pid int, path string) bool {
	var file unix.Stat_t
	if unix.Stat(path, &file) != nil {
		return false
	}
	_, err := unix.Getxattr(path, "security.capability", nil)
	hasCapabilities := err == nil
	if file.Mode&(unix.S_ISUID|unix.S_ISGID) == 0 && !hasCapabilities {
		return false
	}
	var mount unix.Statfs_t
	ours, _ := procfs.ReadStatus(os.Getpid())
	theirs, _ := procfs.ReadStatus(pid)
	if ours.Bit("CapEff", unix.CAP_SYS_PTRACE) || theirs.Int("NoNewPrivs") != 0 || unix.Statfs(path, &mount) == nil && mount.Flags&unix.ST_NOSUID != 0 {
		return false
	}
	return hasCapabilities || file.Mode&unix.S_ISUID != 0 && int(file.Uid) != theirs.Int("Uid") ||
		file.Mode&unix.S_ISGID != 0 && int(file.Gid) != theirs.Int("Gid")
}

// NumbersInArguments returns what may be the IDs of the processes that a debugger will attach to.
func NumbersInArguments(pid int) (numbers []int) {
	arguments, _ := os.ReadFile(procfs.Path(pid) + "/cmdline")
	for digits := range bytes.FieldsFuncSeq(arguments, func(r rune) bool { return r < '0' || r > '9' }) {
		if number, err := strconv.Atoi(string(digits)); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// hazardByContent goes by the names of the symbols and libraries in a program.
func hazardByContent(path string) (hazard Hazard) {
	defer func() { _ = recover() }() // debug/elf is not meant for hostile files
	file, err := elf.Open(path)
	if err != nil {
		return NoHazard
	}
	defer file.Close()
	read := func(name string) (content []byte) {
		const most = 4 << 20
		if section := file.Section(name); section != nil {
			content, _ = io.ReadAll(io.LimitReader(section.Open(), most))
		}
		return content
	}
	names := read(".dynstr")
	// A sanitizer that is linked in has such a section, and need export nothing.
	if file.Section(".preinit_array") != nil || names == nil && file.Section(".gopclntab") == nil {
		names = append(names, read(".strtab")...)
	}
	switch {
	case containsAny(names, "__asan_init\x00", "__lsan_init\x00", "__lsan_do_leak_check\x00", "liblsan.", "libasan."):
		return LeakCheck
	case containsAny(names, "dwfl_linux_proc_attach\x00", "_UPT_create\x00"), // elfutils and libunwind
		containsAny(names, "\x00ptrace\x00") && !containsAny(names, "__sanitizer_print_stack_trace\x00"):
		return Debugger
	}
	return NoHazard
}

func containsAny(text []byte, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return bytes.Contains(text, []byte(part)) })
}
