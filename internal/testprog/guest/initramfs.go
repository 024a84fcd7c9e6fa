package guest

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Files maps paths in the guest to the files or directories that they are copies of.
type Files map[string]string

// An archive is a cpio file in the "newc" format, which the kernel unpacks as its root.
type archive struct {
	bytes.Buffer
	has map[string]bool
}

func pack(files Files, arguments []string) ([]byte, error) {
	a := &archive{has: map[string]bool{"/": true}}
	a.add(argumentsFile, syscall.S_IFREG|0o644, []byte(strings.Join(arguments, "\n")))
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := a.copy(name, files[name]); err != nil {
			return nil, err
		}
	}
	a.entry("TRAILER!!!", 0, nil)
	return a.Bytes(), nil
}

// copy follows a link at the top, and keeps those beneath it.
func (a *archive) copy(name, source string) error {
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	return filepath.WalkDir(source, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name := name + strings.TrimPrefix(file, source)
		if entry.Type() == fs.ModeSymlink {
			target, err := os.Readlink(file)
			a.add(name, syscall.S_IFLNK|0o777, []byte(target))
			return err
		}
		data, err := os.ReadFile(file)
		a.add(name, syscall.S_IFREG|0o755, data)
		return err
	})
}

func (a *archive) add(name string, mode int, data []byte) {
	if !a.has[name] {
		a.has[name] = true
		a.add(path.Dir(name), syscall.S_IFDIR|0o755, nil)
		a.entry(name[1:], mode, data)
	}
}

func (a *archive) entry(name string, mode int, data []byte) {
	a.WriteString("070701")
	// inode, mode, user, group, links, time, size, four device numbers, the name's size, checksum
	for _, field := range []int{0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0} {
		fmt.Fprintf(a, "%08x", field)
	}
	for _, part := range [][]byte{[]byte(name + "\x00"), data} {
		a.Write(part)
		a.Write(make([]byte, -a.Len()&3))
	}
}
