package node

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"unicode/utf16"

	"github.com/fpstack/fpstack/internal/lang/node/sourcemap"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
)

const (
	mapComment = "//# sourceMappingURL="
	maxMap     = 64 << 20  // bytes of a source map, and of the script that names it
	maxMaps    = 512 << 20 // bytes of those, over a process's life
)

// sourceMap returns the map that one of a script's last lines names, or nil.
func (r *runtime) sourceMap(s *script, source ref) *sourcemap.Map {
	reference := r.mapReference(s, source)
	if reference == "" {
		return nil
	}
	m, err := r.readMap(s, source, reference)
	// Packages often name maps that they do not ship.
	if err != nil && !stack.IsLibraryPath(s.name) {
		r.process.Warn(fmt.Sprintf("%s is shown without its source map: %v", s.name, err))
	}
	return m
}

func (r *runtime) mapReference(s *script, source ref) string {
	const lastLines = 4
	end := r.heap.int32(source, r.stringLength)
	for _, start := range slices.Backward(s.starts[max(0, len(s.starts)-lastLines):]) {
		from := int64(start)
		if end-from <= maxMap && r.heap.substring(source, from, min(from+int64(len(mapComment)), end)) == mapComment {
			return strings.TrimSpace(r.heap.substring(source, from+int64(len(mapComment)), end))
		}
		end = from
	}
	return ""
}

// substring is empty if the string cannot be read.
func (h *heap) substring(s ref, from, to int64) string {
	var units []uint16
	if !h.between(s, from, to, func(part []uint16) { units = append(units, part...) }) {
		return ""
	}
	return string(utf16.Decode(units))
}

func (r *runtime) readMap(s *script, source ref, reference string) (*sourcemap.Map, error) {
	file := s.name
	if strings.HasPrefix(file, "file://") {
		file = sourcemap.Path("", file)
	}
	if r.mapBytes > maxMaps {
		return nil, fmt.Errorf("%d MiB of maps have been read", maxMaps>>20)
	}
	if header, encoded, _ := strings.Cut(reference, ","); strings.HasPrefix(header, "data:") {
		r.mapBytes += len(encoded)
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return nil, err
		}
		return sourcemap.Parse(data, path.Dir(file))
	}
	if !path.IsAbs(file) || strings.Contains(strings.TrimPrefix(reference, "file://"), "://") {
		return nil, errors.New("it is not in a file")
	}
	// After another build, the map would give the lines of other code.
	onDisk, err := r.readFile(file)
	if err != nil {
		return nil, err
	}
	const mark = "\ufeff"
	running := r.heap.substring(source, 0, min(r.heap.int32(source, r.stringLength), maxMap))
	if strings.TrimPrefix(string(onDisk), mark) != strings.TrimPrefix(running, mark) {
		return nil, errors.New("the script has changed since it was loaded")
	}
	mapFile := sourcemap.Path(path.Dir(file), reference)
	data, err := r.readFile(mapFile)
	if err != nil {
		return nil, err
	}
	return sourcemap.Parse(data, path.Dir(mapFile))
}

// readFile reads a file of the target's, where no link leads out of its root. For a core, the root is ours.
func (r *runtime) readFile(name string) (data []byte, err error) {
	defer func() {
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			err = fmt.Errorf("%s: %w", name, failure.Err)
		}
	}()
	top := "/"
	if r.process.PID != 0 {
		top = procfs.Path(r.process.PID) + "/root"
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	info, err := root.Stat("." + name) // first, since opening a device or a FIFO can act or block
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxMap {
		return nil, fmt.Errorf("%s is no regular file of up to %d MiB", name, maxMap>>20)
	}
	file, err := root.OpenFile("."+name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r.mapBytes += int(info.Size())
	return io.ReadAll(io.LimitReader(file, info.Size()))
}

// locate gives the file and line of a position as they were written. ok is false for code that a compiler added.
func (s *script) locate(position int64) (file string, line int, ok bool) {
	before, _ := slices.BinarySearch(s.starts, int32(position)+1)
	if s.original != nil {
		column := position
		if before > 0 {
			column -= int64(s.starts[before-1])
		}
		if file, line, ok := s.original.Find(before+1, int(column)); ok {
			return file, line, true
		}
	}
	return s.name, max(s.firstLine+before, 0), s.original == nil
}

// locate fills in where a call of f is. A function keeps one file, wherever in it the call is, so that its samples add up.
func (f *function) locate(call *stack.Frame, position int64) {
	s := f.script
	call.File = s.name
	if !s.counted {
		return
	}
	if f.start >= 0 {
		call.File, call.StartLine, _ = s.locate(f.start)
	}
	if position < 0 {
		return
	}
	switch file, line, ok := s.locate(position); {
	case file == call.File:
		call.Line = line
	case ok: // the top level of a bundle is made of many files
		call.File, call.Line, call.StartLine = file, line, 0
	}
}
