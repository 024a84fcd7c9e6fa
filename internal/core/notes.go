package core

import (
	"bytes"
	"strings"
	"syscall"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// The types of note, from linux/elf.h.
const (
	noteStatus     = 1
	noteFloat      = 2
	noteProcess    = 3
	noteAuxv       = 6
	note386TLS     = 0x200
	noteX86State   = 0x202
	noteARMTLS     = 0x401
	noteFile       = 0x46494c45
	note386Vectors = 0x46e62b7f
	noteSignalInfo = 0x53494749
)

// The keys of the auxiliary vector, from linux/auxvec.h.
const (
	atProgramHeaders = 3
	atProgramCount   = 5
	atPageSize       = 6
	atEntry          = 9
	atRandom         = 25
	atExecName       = 31
	atVDSO           = 33
)

const (
	maxThreads = 1 << 18
	maxPath    = 4096
)

func (f *File) readNotes(notes []byte) {
	for len(notes) >= 12 {
		nameSize, size, kind := uint64(le.Uint32(notes)), uint64(le.Uint32(notes[4:])), le.Uint32(notes[8:])
		start := 12 + (nameSize+3)&^3
		body := slice(notes, start, size)
		if uint64(len(body)) < size {
			f.lostThreads("the core's notes are cut short or damaged, so threads may be missing")
			return
		}
		if kind == noteStatus && len(f.Threads) == maxThreads {
			f.lostThreads("only the first %d threads are read", maxThreads)
			return
		}
		if name := text(slice(notes, 12, nameSize)); name == "CORE" || name == "LINUX" {
			f.readNote(kind, body)
		}
		notes = notes[min(start+(size+3)&^3, uint64(len(notes))):]
	}
}

func (f *File) lostThreads(format string, args ...any) {
	f.Partial = true
	f.warn(format, args...)
}

func (f *File) readNote(kind uint32, body []byte) {
	switch kind {
	case noteStatus:
		f.readStatus(body)
	case noteProcess:
		// elf_prpsinfo varies only before these fields, so count from its end.
		if at := len(body) - 112; at >= 0 {
			f.PID, f.Parent = int(le.Uint32(body[at:])), int(le.Uint32(body[at+4:]))
			f.Name = text(body[at+16 : at+32])
		}
	case noteAuxv:
		f.auxv = body
	case noteFile:
		f.readFiles(body)
	default:
		if len(f.Threads) > 0 {
			f.readThreadNote(&f.Threads[len(f.Threads)-1], kind, body)
		}
	}
}

// readStatus reads an elf_prstatus, which starts the notes of a thread.
func (f *File) readStatus(body []byte) {
	word := f.Arch.WordSize
	ids, registers := 16+2*word, 32+10*word
	t := Thread{general: slice(body, uint64(registers), uint64(len(body)))}
	t.Regs = f.Arch.Decode(t.general)
	_, hasPC := t.Regs.Get(f.Arch.PC)
	if _, hasSP := t.Regs.Get(f.Arch.SP); !hasPC || !hasSP {
		f.lostThreads("the registers of a thread are damaged, so it is left out")
		return
	}
	t.TID = int(le.Uint32(body[ids:]))
	if signal := int(le.Uint16(body[12:])); len(f.Threads) == 0 && dumpsCore(signal) {
		f.Signal = signal
	}
	f.Threads = append(f.Threads, t)
}

// dumpsCore tells a crash from the signal that a debugger stopped the process with.
func dumpsCore(signal int) bool {
	switch syscall.Signal(signal) {
	case syscall.SIGQUIT, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT, syscall.SIGBUS,
		syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGXCPU, syscall.SIGXFSZ, syscall.SIGSYS:
		return true
	}
	return false
}

func (f *File) readThreadNote(t *Thread, kind uint32, body []byte) {
	switch {
	case kind == noteSignalInfo:
		if len(f.Threads) == 1 && len(body) >= 128 && f.Signal != 0 && int(le.Uint32(body)) == f.Signal {
			f.SignalInfo = body
		}
	case kind == noteFloat && f.Arch != regs.I386, kind == note386Vectors:
		t.Vectors = body
	case kind == noteX86State && t.Vectors == nil: // it starts the same way, and is all that gcore writes for i386
		t.Vectors = body
	case kind == noteARMTLS && len(body) >= 8:
		t.Regs.Put(regs.ThreadPointer, le.Uint64(body))
	case kind == note386TLS:
		// Of these user_desc entries, gs selects the one in use.
		const gs = 10
		for ; len(body) >= 16; body = body[16:] {
			if entry := uint64(le.Uint32(body)); entry != 0 && entry == t.word(gs)&0xffff>>3 {
				t.Regs.Put(regs.ThreadPointer, uint64(le.Uint32(body[4:])))
			}
		}
	}
}

// word returns a word of the kernel's register set. It must come before the pc, which every Thread has.
func (t *Thread) word(index int) uint64 {
	return t.Regs.Arch.Word(t.general[index*t.Regs.Arch.WordSize:])
}

// readFiles reads NT_FILE: a count, the unit of offsets, a start, end and offset for each mapping, then the paths.
func (f *File) readFiles(body []byte) {
	word := uint64(f.Arch.WordSize)
	words := uint64(len(body)) / word
	field := func(i uint64) uint64 { return f.Arch.Word(body[i*word:]) }
	if words < 2 || field(0) > min((words-2)/3, elfview.MaxSegments) {
		f.warn("the core's list of mapped files is damaged, or longer than the limit of %d", elfview.MaxSegments)
		return
	}
	count, unit := field(0), field(1)
	paths := string(body[(2+3*count)*word:])
	f.files = nil
	for i := range count {
		m := vmem.Mapping{Start: field(2 + 3*i), End: field(3 + 3*i), Offset: field(4+3*i) * unit}
		m.Path, paths, _ = strings.Cut(paths, "\x00")
		m.Path, m.Deleted = strings.CutSuffix(m.Path, " (deleted)")
		if len(m.Path) > maxPath { // it is repeated in every frame
			m.Path = m.Path[:maxPath] + "..."
		}
		f.files = append(f.files, m)
	}
}

// aux returns a value of the auxiliary vector, or 0.
func (f *File) aux(key uint64) uint64 { return f.lookup(f.auxv, key) }

// lookup finds a value among pairs of words that end with a zero key, as the
// auxiliary vector and a dynamic section are. It returns 0 if there is none.
func (f *File) lookup(pairs []byte, key uint64) uint64 {
	word := f.Arch.WordSize
	pairs = pairs[:min(len(pairs), 4096*word)]
	for ; len(pairs) >= 2*word && f.Arch.Word(pairs) != 0; pairs = pairs[2*word:] {
		if f.Arch.Word(pairs) == key {
			return f.Arch.Word(pairs[word:])
		}
	}
	return 0
}

// text returns the C string at the start of b, up to the length of a path.
func text(b []byte) string {
	b, _, _ = bytes.Cut(b[:min(len(b), maxPath)], []byte{0})
	return string(b)
}
