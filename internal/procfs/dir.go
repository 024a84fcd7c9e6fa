// Package procfs reads and parses the files under /proc.
package procfs

import (
	"encoding/binary"
	"io/fs"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Dir is an open directory under /proc. It stays bound to the process that it
// was opened for: once that has gone, reads fail, even if the PID is in use again.
type Dir struct {
	fd   int
	Path string
}

// Path returns the directory of a process or thread.
func Path(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// OpenDir opens a directory such as "/proc/81/task".
func OpenDir(path string) (*Dir, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &Dir{fd, path}, nil
}

// Close closes the directory. Any later use of it fails.
func (d *Dir) Close() {
	_ = unix.Close(d.fd)
	d.fd = -1
}

// Open returns a descriptor for reading a file of the directory.
func (d *Dir) Open(name string) (int, error) {
	fd, err := unix.Openat(d.fd, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: d.Path + "/" + name, Err: err}
	}
	return fd, nil
}

// OpenThreadFile is Open for a file of a task directory, such as 81 and "/stat", of which a dump opens thousands.
// It allocates nothing, and bypasses Go's scheduler: to open or close one waits for nothing of the target's.
func (d *Dir) OpenThreadFile(tid int, file string) (int, error) {
	var room [40]byte
	name := append(append(strconv.AppendInt(room[:0], int64(tid), 10), file...), 0)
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
	n, err := unix.Readlinkat(d.fd, name, buf[:])
	if err != nil {
		return "", &fs.PathError{Op: "readlink", Path: d.Path + "/" + name, Err: err}
	}
	return string(buf[:n]), nil
}

// Count returns the number of subdirectories, without listing them.
func (d *Dir) Count() int {
	var stat unix.Stat_t
	if unix.Fstat(d.fd, &stat) != nil {
		return 0
	}
	return int(stat.Nlink) - 2
}

// IDs lists the entries whose names are numbers: processes, or threads.
func (d *Dir) IDs() ([]int, error) {
	const lengthAt, nameAt = 16, 19 // in struct linux_dirent64
	var ids []int
	var buf [8192]byte
	_, err := unix.Seek(d.fd, 0, 0)
	for err == nil {
		var n int
		if n, err = unix.Getdents(d.fd, buf[:]); n == 0 && err == nil {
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
