package report

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A File is an output that appears whole or not at all.
type File struct {
	path    string
	inPlace bool
	// file is made at the first write, so that a long run leaves nothing lying about if it is killed.
	file *os.File
}

// Create prepares to write path, and fails at once if that cannot work. Devices,
// FIFOs and names of open descriptors such as /dev/stdout are written in place.
func Create(path string) (*File, error) {
	f := &File{path: path}
	if err := f.prepare(); err != nil {
		return nil, f.failure(err)
	}
	return f, nil
}

func (f *File) prepare() error {
	if fd, ok := descriptorNamed(f.path); ok {
		return f.share(fd)
	}
	info, err := os.Stat(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && f.path != "":
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		f.inPlace = true
		f.file, err = os.OpenFile(f.path, os.O_WRONLY|unix.O_NOCTTY, 0)
		return err
	default:
		if err := unix.Access(f.path, unix.W_OK); err != nil {
			return err
		}
		// Renaming onto a symbolic link would replace the link.
		target, err := filepath.EvalSymlinks(f.path)
		if err != nil {
			return err
		}
		f.path = target
	}
	defer f.Discard()
	return f.open()
}

func descriptorNamed(path string) (fd int, ok bool) {
	switch path {
	case "-", "/dev/stdout":
		return 1, true
	case "/dev/stderr":
		return 2, true
	}
	for _, dir := range []string{"/dev/fd/", "/proc/self/fd/"} {
		if number, found := strings.CutPrefix(path, dir); found {
			fd, err := strconv.Atoi(number)
			return fd, err == nil
		}
	}
	return 0, false
}

// share writes through a copy of fd. Opening it by name would lose its offset, and fails for a socket.
func (f *File) share(fd int) error {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil {
		return err
	}
	if flags&unix.O_ACCMODE == unix.O_RDONLY {
		return unix.EBADF
	}
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	if err == nil {
		f.inPlace, f.file = true, os.NewFile(uintptr(copied), f.path)
	}
	return err
}

func (f *File) open() (err error) {
	switch {
	case f.file != nil:
	case f.inPlace:
		err = fs.ErrClosed
	default:
		f.file, err = os.CreateTemp(filepath.Dir(f.path), ".fpstack-*")
	}
	return err
}

func (f *File) Write(data []byte) (n int, err error) {
	err = f.open()
	if err == nil {
		n, err = f.file.Write(data)
	}
	return n, f.failure(err)
}

// Commit gives what was written its name, readable by this user alone.
func (f *File) Commit() error {
	if err := f.open(); err != nil {
		return f.failure(err)
	}
	file := f.file
	f.file = nil
	if err := file.Close(); f.inPlace {
		return f.failure(err)
	} else if err != nil {
		_ = os.Remove(file.Name())
		return f.failure(err)
	}
	if err := os.Rename(file.Name(), f.path); err != nil {
		return fmt.Errorf("%w; the output is in %s", f.failure(err), file.Name())
	}
	return nil
}

// Publish gives the file its name now, so that it can be read while it grows.
func (f *File) Publish() error {
	err := f.open()
	if err == nil && !f.inPlace {
		err = os.Rename(f.file.Name(), f.path)
		f.inPlace = err == nil
	}
	return f.failure(err)
}

// Discard drops what was written. After Commit it does nothing.
func (f *File) Discard() {
	if f.file == nil {
		return
	}
	_ = f.file.Close()
	if !f.inPlace {
		_ = os.Remove(f.file.Name())
	}
	f.file = nil
}

// failure names the file that the user asked for, and not the temporary one.
func (f *File) failure(err error) error {
	if err == nil {
		return nil
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return fmt.Errorf("cannot write %s: %w", f.path, err)
}
