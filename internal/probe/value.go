package probe

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"time"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/regs"
)

// longestString is the most bytes of a string argument that are read.
const longestString = 4096

// A Format is how a value is understood and shown.
type Format int

// The formats.
const (
	Hex Format = iota
	Unsigned
	Signed
	Float
	Text
	Unreadable
	Nanoseconds
)

// A Value is one argument of one hit.
type Value struct {
	Name   string
	Format Format
	Bits   uint64 // extended to 64 by its sign, if it has one
	Text   string // untrusted
}

// A Moment is a thread that is stopped at a point.
type Moment struct {
	Regs   *regs.Set
	Memory io.ReaderAt
	Bias   uint64 // of the point's module

	Args [6]uint64 // of a system call

	// Returned says that the call has, so that there are these.
	Returned bool
	Result   int64
	Duration time.Duration
}

// An operand is where the compiler left a value: offset + base + index*scale, or memory there.
type operand struct {
	base, index regs.Reg
	scale       uint64
	offset      uint64
	biased      bool // offset is an ELF address
	memory      bool
	size        int
	format      Format
}

func (m *Moment) operand(o *operand) (uint64, bool) {
	base, _ := m.Regs.Get(o.base)
	index, _ := m.Regs.Get(o.index)
	value := o.offset + base + index*o.scale
	if o.biased {
		value += m.Bias
	}
	if o.memory {
		return m.load(value, o.size)
	}
	return value, o.format != Unreadable
}

func (m *Moment) load(addr uint64, size int) (uint64, bool) {
	var word [8]byte
	_, err := m.Memory.ReadAt(word[:size], int64(extend(addr, m.Regs.Arch.WordSize, Hex)))
	return binary.LittleEndian.Uint64(word[:]), err == nil
}

// extend widens the low size bytes of a value.
func extend(value uint64, size int, format Format) uint64 {
	unused := 64 - 8*size
	switch {
	case format == Signed:
		return uint64(int64(value<<unused) >> unused)
	case format == Float && size == 4:
		return math.Float64bits(float64(math.Float32frombits(uint32(value))))
	}
	return value << unused >> unused
}

// Values appends the probe's arguments to into.
func (p *Point) Values(m *Moment, into []Value) []Value {
	for i := range p.args {
		value, ok := p.fetch(m, &p.args[i])
		if !ok {
			value = Value{Format: Unreadable}
		}
		value.Name = p.args[i].name
		into = append(into, value)
	}
	return into
}

// Complete fills in the values that come with the return, among those that Values gave at the entry.
func (p *Point) Complete(m *Moment, values []Value) {
	for i := range p.args {
		if a := &p.args[i]; a.atReturn() {
			if value, ok := p.fetch(m, a); ok {
				value.Name = a.name
				values[i] = value
			}
		}
	}
}

func (p *Point) fetch(m *Moment, a *arg) (Value, bool) {
	word := m.Regs.Arch.WordSize
	bits, size, format, ok := uint64(0), word, Hex, true
	switch {
	case a.from == fromDuration:
		return Value{Format: Nanoseconds, Bits: uint64(m.Duration)}, m.Returned
	case a.from == fromResult:
		bits, format, ok = uint64(m.Result), Signed, m.Returned
	case a.from == fromRegister:
		r, _ := register(m.Regs.Arch, a.register)
		bits, ok = m.Regs.Get(r)
	case p.Probe.Kind == Syscall:
		bits = m.Args[a.position-1]
	default:
		o := &p.operands[a.position-1]
		bits, ok = m.operand(o)
		size, format = o.size, o.format
	}
	if format == Hex && a.format == Signed {
		format = Signed // a word of a 32-bit program has a sign if it is asked for with one
	}
	bits = extend(bits, size, format)
	for i, offset := range a.loads {
		size, format, bits = word, Hex, bits+uint64(offset)
		if last := i == len(a.loads)-1; last && a.format == Text || !ok {
			break // as in uprobes, +0(p):string is the string at p
		} else if last && a.size != 0 {
			size = a.size
		}
		bits, ok = m.load(bits, size)
	}
	switch {
	case a.format == Text && ok:
		return m.text(extend(bits, word, Hex))
	case a.size != 0:
		return Value{Format: a.format, Bits: extend(bits, a.size, a.format)}, ok
	}
	return Value{Format: format, Bits: bits}, ok
}

func (m *Moment) text(addr uint64) (Value, bool) {
	const piece = 256 // aligned, so that no page beyond the string's end is touched
	var text []byte
	for len(text) <= longestString {
		buf := make([]byte, min(piece-int(addr%piece), longestString+1-len(text)))
		n, err := m.Memory.ReadAt(buf, int64(addr))
		before, _, ended := bytes.Cut(buf[:n], []byte{0})
		text = append(text, before...)
		if ended {
			break
		}
		addr += uint64(n)
		if err != nil {
			return Value{Format: Text, Text: string(text)}, len(text) > 0
		}
	}
	return Value{Format: Text, Text: printable.Cut(string(text), longestString)}, true
}
