package diagnose

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
)

// A fileLock is a request in /proc/locks that has to wait.
type fileLock struct {
	waiter, holder int
	file           string // "MAJOR:MINOR:INODE"
}

// parseLocks reads /proc/locks, which lists under each lock those who wait for it:
//
//	1: FLOCK  ADVISORY  WRITE 812 08:01:1234 0 EOF
//	1: -> FLOCK  ADVISORY  WRITE 813 08:01:1234 0 EOF
func parseLocks(text string) []fileLock {
	blocked := []fileLock{}
	holders := map[string]int{}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < 8 {
			continue
		}
		pid, _ := strconv.Atoi(fields[len(fields)-4])
		if fields[1] == "->" {
			blocked = append(blocked, fileLock{pid, holders[fields[0]], fields[len(fields)-3]})
		} else {
			holders[fields[0]] = pid
		}
	}
	return blocked
}

func (t *target) fileLockWait(kind string, fd int32) verdict {
	v := waiting(stack.WaitFileLock, fmt.Sprint(kind, " on fd ", fd), false)
	if t.descriptor(fd) == "" {
		return v
	}
	v.What = kind + " on " + t.descriptor(fd)
	if t.fileLocks == nil {
		text, _ := os.ReadFile("/proc/locks")
		t.fileLocks = parseLocks(string(text))
	}
	inode := ":" + t.inode(fd)
	var ours []fileLock
	for _, lock := range t.fileLocks {
		if lock.waiter == t.PID && strings.HasSuffix(lock.file, inode) {
			ours = append(ours, lock)
		}
	}
	// Threads that wait for different parts of one file cannot be told apart.
	if ours = slices.Compact(ours); len(ours) == 1 && holdsLock(ours[0].holder, ours[0].file) {
		v.Owner, v.binding = ours[0].holder, t.dependsOnProcess(ours[0].holder)
	}
	return v
}

// inode returns the number by which /proc/locks knows a descriptor's file.
func (t *target) inode(fd int32) string {
	if number := procfs.Status(t.file(fmt.Sprint("fdinfo/", fd))).Field("ino"); number != "" {
		return number
	}
	// Before Linux 5.14 only the file system can say. The flag keeps it from asking a server, which may hang.
	var file unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, fmt.Sprint(procfs.Path(t.PID), "/fd/", fd), unix.AT_STATX_DONT_SYNC, unix.STATX_INO, &file) != nil {
		return ""
	}
	return strconv.FormatUint(file.Ino, 10)
}

// holdsLock checks what /proc/locks says. It names the process that took the lock,
// which may have passed it on with the descriptor, and exited.
func holdsLock(pid int, file string) bool {
	dir, err := procfs.OpenDir(procfs.Path(pid) + "/fdinfo")
	if err != nil {
		return false
	}
	defer dir.Close()
	return slices.ContainsFunc(firstDescriptors(dir), func(fd int) bool {
		info, _ := dir.Read(strconv.Itoa(fd), nil)
		return strings.Contains(string(info), fmt.Sprintf(" %d %s ", pid, file))
	})
}
