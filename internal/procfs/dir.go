// Package procfs reads and parses the files under /proc.
package procfs

import (
	"encoding/binary"
	"io/fs"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Dir is an open directory under /proc. It stays bound to the process that it
// was opened for: once that has gone, reads fail, even if the PID is in use again.
//
// With thousands of processes there are too few descriptors for that, and the later ones go by their paths.
type Dir struct {
	fd     int
	prefix string // of every name, if fd is AT_FDCWD
	Path   string
}

// Path returns the directory of a process or thread.
func Path(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// OpenDir opens a directory such as "/proc/81/task".
func OpenDir(path string) (*Dir, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	if heldDirs.Add(1) > Descriptors()/8 {
		heldDirs.Add(-1)
		_ = unix.Close(fd)
		return &Dir{unix.AT_FDCWD, path + "/", path}, nil
	}
	return &Dir{fd, "", path}, nil
}

var heldDirs atomic.Int64

// Descriptors returns how many files we may have open.
var Descriptors = sync.OnceValue(func() int64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int64(min(limit.Cur, 1<<20))
})

// Held reports whether the directory has a descriptor, and so is bound to its process.
func (d *Dir) Held() bool { return d.fd >= 0 }

// Close closes the directory. Any later use of it fails.
func (d *Dir) Close() {
	if d.Held() {
		_ = unix.Close(d.fd)
		heldDirs.Add(-1)
	}
	d.fd, d.prefix = -1, ""
}

// Open returns a descriptor for reading a file of the directory.
func (d *Dir) Open(name string) (int, error) {
	fd, err := unix.Openat(d.fd, d.prefix+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: d.Path + "/" + name, Err: err}
	}
	return fd, nil
}

// OpenThreadFile is Open for a file of a task directory, such as 81 and "/stat", of which a dump opens thousands.
// It allocates nothing, and bypasses Go's scheduler: to open or close one waits for nothing of the target's.
func (d *Dir) OpenThreadFile(tid int, file string) (int, error) {
	var room [64]byte
	name := append(append(strconv.AppendInt(append(room[:0], d.prefix...), int64(tid), 10), file...), 0)
	fd, _, errno := unix.RawSyscall6(unix.SYS_OPENAT, uintptr(d.fd), uintptr(unsafe.Pointer(&name[0])), unix.O_RDONLY|unix.O_CLOEXEC, 0, 0, 0)
	if errno != 0 {
		return -1, &fs.PathError{Op: "open", Path: d.Path + "/" + strconv.Itoa(tid) + file, Err: errno}
	}
	return int(fd), nil
}

// CloseThreadFile closes what OpenThreadFile opened.
func CloseThreadFile(fd int) { _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

// Read returns the whole of a file, in buf's array if it fits.
func (d *Dir) Read(name string, buf []byte) ([]byte, error) {
	fd, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	return readAll(fd, d.Path+"/"+name, buf)
}

// readFile is os.ReadFile without its poller, which takes longer to set up than these files take to read.
func readFile(path string) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return readAll(fd, path, nil)
}

// readAll closes fd.
func readAll(fd int, path string, buf []byte) ([]byte, error) {
	defer unix.Close(fd)
	for buf = buf[:0]; ; {
		if len(buf) == cap(buf) {
			buf = slices.Grow(buf, max(2048, len(buf)))
		}
		n, err := unix.Read(fd, buf[len(buf):cap(buf)])
		switch {
		case err == unix.EINTR:
		case err != nil:
			return nil, &fs.PathError{Op: "read", Path: path, Err: err}
		case n == 0:
			return buf, nil
		default:
			buf = buf[:len(buf)+n]
		}
	}
}

// Link returns where a symbolic link points.
func (d *Dir) Link(name string) (string, error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(d.fd, d.prefix+name, buf[:])
	if err != nil {
		return "", &fs.PathError{Op: "readlink", Path: d.Path + "/" + name, Err: err}
	}
	return string(buf[:n]), nil
}

// Count returns the number of subdirectories, without listing them.
func (d *Dir) Count() int {
	var stat unix.Stat_t
	if unix.Fstatat(d.fd, d.prefix, &stat, unix.AT_EMPTY_PATH) != nil {
		return 0
	}
	return int(stat.Nlink) - 2
}

// IDs lists the entries whose names are numbers: processes, or threads.
func (d *Dir) IDs() ([]int, error) {
	const lengthAt, nameAt = 16, 19 // in struct linux_dirent64
	var ids []int
	var buf [8192]byte
	fd, err := d.Open(".")
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	for err == nil {
		var n int
		n, err = unix.Getdents(fd, buf[:])
		if n == 0 && err == nil {
			return ids, nil
		}
		for at := 0; at < n; at += int(binary.NativeEndian.Uint16(buf[at+lengthAt:])) {
			if id, _ := decimal(buf[at+nameAt:]); id > 0 {
				ids = append(ids, int(id))
			}
		}
	}
	return nil, &fs.PathError{Op: "list", Path: d.Path, Err: err}
}
