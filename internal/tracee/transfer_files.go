package tracee

import (
	"encoding/binary"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
)

// A file is one of a thread's descriptors.
type file struct {
	tid, fd int
	kind    fileKind
	size    uint64
	inode   uint64
}

type fileKind int

const (
	otherFile fileKind = iota
	regularFile
	pipeFile
	socketFile
	terminalFile
	endlessFile // /dev/zero, /dev/full, /dev/random or /dev/urandom
)

func statFile(tid int, fd uint64) (file, error) {
	f := file{tid: tid, fd: int(int32(fd))}
	var stat unix.Stat_t
	if err := unix.Stat(f.path("/fd/"), &stat); err != nil {
		return f, err
	}
	f.size, f.inode = uint64(stat.Size), stat.Ino
	switch major, minor := unix.Major(stat.Rdev), unix.Minor(stat.Rdev); stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		f.kind = regularFile
	case unix.S_IFIFO:
		f.kind = pipeFile
	case unix.S_IFSOCK:
		f.kind = socketFile
	case unix.S_IFCHR:
		// The numbers are those of the kernel's devices.txt: consoles, ptys, and serial and hypervisor lines.
		if major == 1 && slices.Contains([]uint32{5, 7, 8, 9}, minor) {
			f.kind = endlessFile
		} else if major >= 2 && major <= 5 || major >= 128 && major <= 143 || slices.Contains([]uint32{166, 188, 204, 229}, major) {
			f.kind = terminalFile
		}
	}
	return f, nil
}

func (f *file) path(dir string) string { return procfs.Path(f.tid) + dir + strconv.Itoa(f.fd) }

// blocks reports whether a transfer may have to wait for the file's other end.
func (f *file) blocks() bool {
	return f.kind == pipeFile || f.kind == socketFile || f.kind == terminalFile
}

// info returns a number from the descriptor's fdinfo.
func (f *file) info(key string, base int) (uint64, error) {
	text, err := os.ReadFile(f.path("/fdinfo/"))
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(procfs.Status(text).Field(key), base, 64)
}

// checkFiles returns errNotCut unless the transfer's files are ones with which it would have gone on.
func (t *transfer) checkFiles() (err error) {
	if t.File < 0 {
		return nil
	}
	t.file, err = statFile(int(t.memory), t.args[t.File])
	if err != nil {
		return err
	}
	var goesOn bool
	switch kind := t.file.kind; {
	case t.Shape == syscalls.Source: // into a pipe goes only what fits
		goesOn = kind == socketFile || kind == terminalFile || kind == regularFile && !t.atSizeLimit()
	case t.Receive:
		goesOn = kind == endlessFile || t.Socket && t.file.isStream()
	default: // only a fatal signal ends a write to a regular file
		goesOn = kind == endlessFile || t.file.blocks()
	}
	if !goesOn {
		return errNotCut
	}
	if t.file.blocks() {
		flags, err := t.file.info("flags", 8)
		if err != nil {
			return err
		}
		if flags&unix.O_NONBLOCK != 0 {
			return errNotCut
		}
	}
	if t.Shape == syscalls.Source {
		return t.checkSource()
	}
	return nil
}

// checkSource returns errNotCut if the file that the bytes come from has no more.
func (t *transfer) checkSource() error {
	source, err := statFile(t.file.tid, t.args[t.Data])
	if err != nil {
		return err
	}
	more := source.kind == endlessFile
	switch source.kind {
	case regularFile:
		var at uint64
		at, err = t.position(&source, t.args[t.Data+1])
		more = at < source.size
	case pipeFile:
		more, err = source.holdsBytes()
	}
	if err == nil && !more {
		return errNotCut
	}
	return err
}

// position returns the offset at an address, or the file's own if that is null.
func (t *transfer) position(f *file, addr uint64) (uint64, error) {
	if addr == 0 {
		return f.info("pos", 10)
	}
	var offset [8]byte
	size := len(offset)
	if syscalls.Name(t.call.Arch, t.call.Number) == "sendfile" {
		size = t.call.Arch.WordSize
	}
	_, err := t.memory.ReadAt(offset[:size], int64(addr))
	return binary.LittleEndian.Uint64(offset[:]), err
}

// atSizeLimit reports whether one more byte for the file could raise SIGXFSZ.
func (t *transfer) atSizeLimit() bool {
	var limit unix.Rlimit
	if unix.Prlimit(t.file.tid, unix.RLIMIT_FSIZE, nil, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return false
	}
	var offset uint64
	if t.File > t.Data { // all but sendfile take an offset for this file too
		offset = t.args[t.File+1]
	}
	at, err := t.position(&t.file, offset)
	return err != nil || at >= limit.Cur
}

// holdsBytes is for a pipe that the thread reads, so that one more reader for a moment changes nothing.
func (f *file) holdsBytes() (bool, error) {
	pipe, err := unix.Open(f.path("/fd/"), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, err
	}
	defer unix.Close(pipe)
	count, err := unix.IoctlGetUint32(pipe, unix.TIOCINQ)
	return count > 0, err
}

// isStream reports whether a socket is known to have no boundaries between messages, at which MSG_WAITALL ends.
func (f *file) isStream() bool {
	var name [32]byte
	size, _ := unix.Getxattr(f.path("/fd/"), "system.sockprotoname", name[:])
	switch unix.ByteSliceToString(name[:max(size, 0)]) {
	case "TCP", "TCPv6", "MPTCP", "MPTCPv6", "UNIX-STREAM":
		return true
	case "UNIX", "": // before Linux 5.15 every kind has the first name, and gVisor names none
		const kindColumn, inodeColumn, tcpInodeColumn = 4, 6, 9
		if columns := f.listedIn("unix", inodeColumn); columns != nil {
			return columns[kindColumn] == "0001"
		}
		return size <= 0 && (f.listedIn("tcp", tcpInodeColumn) != nil || f.listedIn("tcp6", tcpInodeColumn) != nil)
	}
	return false
}

// listedIn returns a socket's row of a table in /proc/PID/net, or nil.
func (f *file) listedIn(table string, inodeColumn int) []string {
	text, _ := os.ReadFile(procfs.Path(f.tid) + "/net/" + table)
	inode := strconv.FormatUint(f.inode, 10)
	for line := range strings.Lines(string(text)) {
		if columns := strings.Fields(line); len(columns) > inodeColumn && columns[inodeColumn] == inode {
			return columns
		}
	}
	return nil
}
