// Package core reads core files: those of the kernel, of gdb's gcore and of qemu-user.
//
// A core is an ELF file whose notes describe the threads and the mapped files,
// and whose segments hold the memory. Memory that a file also holds, such as
// code, is usually left out; see [File.Memory].
package core

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

var le = binary.LittleEndian

// Options says where the program's files are. They are opened only when the core does not list its mappings.
type Options struct {
	Exe     string
	Sysroot string

	written time.Time // when the core was; zero if unknown
	piped   bool
}

// A File is an open core. As an io.ReaderAt and a [vmem.Frozen], it gives the memory that the core itself holds.
type File struct {
	Arch        *regs.Arch
	PID, Parent int
	Name        string   // as in /proc/PID/comm
	Exe         string   // empty if unknown
	Entry       uint64   // the executable's entry point
	Threads     []Thread // the one that took Signal comes first
	Partial     bool     // the process may have had more threads
	Map         vmem.Map
	Signal      int    // that ended the process; 0 in a snapshot of a live one
	SignalInfo  []byte // its siginfo_t; only the first field, the number, if no more is recorded
	Warnings    []string

	data     []byte
	release  func() error
	segments []segment      // in order of address
	files    []vmem.Mapping // as the core lists them
	constant vmem.Map       // where memory is what the mapped file holds
	auxv     []byte
	emulated bool // written by qemu-user
}

// A Thread is the state of one thread.
type Thread struct {
	TID  int
	Regs regs.Set
	// Vectors is the NT_PRFPREG set, or on i386 the NT_PRXFPREG set; nil if not recorded.
	Vectors []byte

	general []byte // the NT_PRSTATUS set, which has more than Regs tracks
}

// Open reads a core, which may be compressed with zstd or gzip, or come through a pipe.
func Open(path string, options Options) (*File, error) {
	in, err := load(path, maxInflated)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		options.written = info.ModTime()
	} else {
		options.piped = true
	}
	f, err := parse(in.data, options)
	if err != nil {
		_ = in.release()
		if in.stopped != nil {
			err = fmt.Errorf("%w (%w)", err, in.stopped)
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if in.stopped != nil {
		f.warn("%v", in.stopped)
	}
	f.release = in.release
	return f, nil
}

// Close releases the core. Slices of its memory and of its notes must not be used afterwards.
func (f *File) Close() error { return f.release() }

// parseHeader says what a file is, if it is no core.
func parseHeader(data []byte) (*elfview.Header, error) {
	head, err := elfview.ParseHeader(data)
	switch {
	case len(data) == 0:
		return nil, errors.New("the file is empty; check ulimit -c and the free space where it was written")
	case bytes.HasPrefix(data, []byte("ProblemType:")):
		return nil, errors.New("an apport crash report, not a core file; unpack it: apport-unpack FILE DIR && fpstack dump DIR/CoreDump")
	case errors.Is(err, elfview.ErrNotELF):
		return nil, errors.New("not a core file: it is neither ELF nor ELF compressed with zstd or gzip")
	case err == nil && head.Type != elf.ET_CORE:
		return nil, errors.New("a program or library, not a core file; name the core, and the program with --exe")
	}
	return head, err
}

func parse(data []byte, options Options) (*File, error) {
	head, err := parseHeader(data)
	if err != nil {
		return nil, err
	}
	arch, err := head.Arch()
	if err != nil {
		return nil, err
	}
	f := &File{Arch: arch, data: data}
	var wanted uint64
	unread := len(data) // sound segments of notes do not overlap
	for _, p := range head.Programs {
		wanted = max(wanted, p.Offset+p.FileSize)
		switch p.Type {
		case elf.PT_NOTE:
			notes := slice(data, p.Offset, p.FileSize)
			f.Partial = f.Partial || uint64(len(notes)) < p.FileSize
			unread -= len(notes)
			if unread < 0 {
				return nil, errors.New("the core is damaged: its segments of notes overlap")
			}
			f.readNotes(notes)
		case elf.PT_LOAD:
			f.addSegment(p)
		}
	}
	truncated := wanted > uint64(len(data))
	switch {
	case len(f.Threads) == 0 && truncated:
		return nil, fmt.Errorf("the core is truncated to %d of %d bytes, and the threads' registers were in the lost part", len(data), wanted)
	case len(f.Threads) == 0:
		return nil, errors.New("the core records no thread")
	case truncated:
		f.warn("the core is truncated to %d of %d bytes, so stacks may end early; check ulimit -c and the free space where it was written", len(data), wanted)
	}
	if f.PID == 0 {
		f.PID = f.Threads[0].TID
	}
	f.Entry = f.aux(atEntry)
	f.sortSegments()
	// Only qemu-user writes a crash with neither of these.
	f.emulated = f.files == nil && f.SignalInfo == nil
	if f.Signal != 0 && f.SignalInfo == nil {
		f.SignalInfo = le.AppendUint32(nil, uint32(f.Signal))
	}
	if f.files == nil {
		f.deduceFiles(options)
	} else {
		f.describeFiles(options)
	}
	if options.piped || !options.written.IsZero() {
		f.rejectRebuilt(options)
	}
	f.buildMap()
	return f, nil
}

// maxWarnings keeps a damaged core from burying the report.
const maxWarnings = 32

func (f *File) warn(format string, args ...any) {
	if len(f.Warnings) < maxWarnings {
		f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
	}
}

// slice returns as much of data[offset:offset+size] as there is.
func slice(data []byte, offset, size uint64) []byte {
	if offset >= uint64(len(data)) {
		return nil
	}
	data = data[offset:]
	size = min(size, uint64(len(data)))
	return data[:size:size]
}
