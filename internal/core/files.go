package core

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// headerSize is how far into a program or library its program headers may reach.
const headerSize = 4096

// locate returns where a file of the process is on this machine.
func (f *File) locate(path string, options Options) string {
	if path == f.Exe && options.Exe != "" {
		return options.Exe
	}
	return filepath.Join(options.Sysroot, path)
}

// readStart returns the first bytes of a file, or nil.
func readStart(path string) []byte {
	start, _ := readPart(path, 0, headerSize) // the caller does without
	return start
}

// readPart returns up to size bytes of a regular file. The core chose the
// path, so it may name a device or a FIFO, which even opening can disturb.
func readPart(path string, offset, size uint64) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	if offset >= uint64(info.Size()) {
		return nil, nil
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, min(size, uint64(info.Size())-offset))
	n, err := file.ReadAt(data, int64(offset))
	return data[:n], err
}
