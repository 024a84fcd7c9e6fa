package report

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/fpstack/fpstack/internal/report/calls"
)

const maxSource = 16 << 20

// source reads the lines of a function's file, unless it may have changed: the shares would then stand beside the wrong lines.
func (r *textReport) source(f *calls.Function, path string) ([]string, error) {
	stat, open := os.Stat, os.OpenFile
	if r.Sysroot != "" {
		root, err := os.OpenRoot(r.Sysroot) // no link of the target's leads out of it
		if err != nil {
			return nil, err
		}
		defer root.Close()
		stat = func(path string) (fs.FileInfo, error) { return root.Stat("./" + path) }
		open = func(path string, flags int, mode fs.FileMode) (*os.File, error) {
			return root.OpenFile("./"+path, flags, mode)
		}
	}
	info, err := stat(path)
	switch start := r.profile.Start; {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("there is no such file; --sysroot says where to look")
	case err != nil:
		return nil, errors.Unwrap(err)
	case !info.Mode().IsRegular() || info.Size() > maxSource:
		return nil, fmt.Errorf("it is no regular file of up to %d MiB", maxSource>>20)
	case !start.IsZero() && info.ModTime().After(start):
		return nil, errors.New("it has changed since the recording")
	}
	if module, err := stat(f.Module); f.Module != "" && err == nil && info.ModTime().After(module.ModTime()) {
		return nil, fmt.Errorf("it is newer than %s", f.Origin())
	}
	file, err := open(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, info.Size()))
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n"), err
}
