// Package rootfs maps files from a directory tree that someone else controls.
// No symlink or ".." leads out of the tree, and only regular files are opened.
package rootfs

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	maxSymlinks = 40 // as in the kernel
	maxDepth    = 256
	pathOnly    = unix.O_PATH | unix.O_CLOEXEC
)

var errNotRegular = errors.New("not a regular file")

// A Root is the top of a tree. It stays usable after the process that it came from has gone.
type Root struct{ fd int }

// Open opens a directory, such as /proc/81/root, as a Root.
func Open(dir string) (*Root, error) {
	fd, err := unix.Open(dir, pathOnly|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	return &Root{fd}, nil
}

// Close releases the directory.
func (r *Root) Close() error { return unix.Close(r.fd) }

// A File is the whole content of a file, mapped read-only.
type File struct {
	Data       []byte
	Dev, Inode uint64
}

// Close unmaps the file.
func (f *File) Close() error { return unix.Munmap(f.Data) }

// Map maps the file that a process with this root would find at path.
// A nil Root is our own tree, where the kernel resolves the path.
func (r *Root) Map(path string) (*File, error) {
	if r == nil {
		return mapAt(unix.AT_FDCWD, path, 0)
	}
	var dirs []int // the way back, so that ".." never asks the file system
	popTo := func(depth int) {
		for _, fd := range dirs[depth:] {
			_ = unix.Close(fd)
		}
		dirs = dirs[:depth]
	}
	defer popTo(0)
	for links := 0; path != ""; {
		var name string
		name, path, _ = strings.Cut(path, "/")
		dir := r.fd
		if len(dirs) > 0 {
			dir = dirs[len(dirs)-1]
		}
		var err error
		switch {
		case name == "" || name == ".":
			continue
		case name == "..":
			popTo(max(len(dirs)-1, 0))
			continue
		case len(dirs) == maxDepth:
			return nil, unix.ENAMETOOLONG
		case path == "":
			var file *File
			file, err = mapAt(dir, name, unix.O_NOFOLLOW)
			if !errors.Is(err, errNotRegular) {
				return file, err
			}
		default:
			var fd int
			fd, err = unix.Openat(dir, name, pathOnly|unix.O_NOFOLLOW|unix.O_DIRECTORY, 0)
			if err == nil {
				dirs = append(dirs, fd)
				continue
			} else if !errors.Is(err, unix.ENOTDIR) {
				return nil, err
			}
		}
		var target [unix.PathMax]byte
		n, linkErr := unix.Readlinkat(dir, name, target[:])
		if linkErr != nil {
			return nil, err
		}
		links++
		if links > maxSymlinks {
			return nil, unix.ELOOP
		}
		if target[0] == '/' {
			popTo(0)
		}
		path = string(target[:n]) + "/" + path
	}
	return nil, errNotRegular
}

// mapAt looks at a file before it opens it: merely opening a device or a FIFO can block or act.
func mapAt(dir int, name string, flags int) (*File, error) {
	handle, err := unix.Openat(dir, name, pathOnly|flags, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(handle)
	var seen, opened unix.Stat_t
	if err := unix.Fstat(handle, &seen); err != nil {
		return nil, err
	}
	if seen.Mode&unix.S_IFMT != unix.S_IFREG || isKernelFile(handle) {
		return nil, errNotRegular
	}
	if seen.Size == 0 || seen.Size > math.MaxInt {
		return nil, errors.New("the file is empty or too large")
	}
	const reading = unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY
	fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(handle), reading, 0)
	if errors.Is(err, unix.ENOENT) { // no /proc of our own
		fd, err = unix.Openat(dir, name, reading|flags, 0)
	}
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if err := unix.Fstat(fd, &opened); err != nil || opened.Dev != seen.Dev || opened.Ino != seen.Ino {
		return nil, errors.New("the file changed while it was being opened")
	}
	data, err := unix.Mmap(fd, 0, int(seen.Size), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, err
	}
	return &File{Data: data, Dev: seen.Dev, Inode: seen.Ino}, nil
}

// isKernelFile reports whether a file is in sysfs or procfs, where a regular one can be a device's registers.
func isKernelFile(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && (fs.Type == unix.SYSFS_MAGIC || fs.Type == unix.PROC_SUPER_MAGIC)
}
