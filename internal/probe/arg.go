package probe

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/regs"
)

// mostPositions is the most arguments that a static marker can have.
const mostPositions = 12

type source int

const (
	fromPosition source = iota
	fromRegister
	fromResult
	fromDuration
)

// An arg says how to fetch one named value.
type arg struct {
	name     string
	from     source
	position int // from 1
	register string
	loads    []int64 // offsets to add and read at, innermost first
	format   Format
	size     int // in bytes; zero to take both size and format from the point
}

func (a *arg) atReturn() bool { return a.from == fromResult || a.from == fromDuration }

func positional(n int) arg { return arg{name: "arg" + strconv.Itoa(n), position: n} }

func position(word string) (int, bool) {
	digits, ok := strings.CutPrefix(word, "arg")
	n, err := strconv.Atoi(digits)
	return n, ok && err == nil && n >= 1 && n <= mostPositions
}

// parseArg reads "NAME=VALUE:TYPE". The type may be left out, and so may the name of a plain value.
func parseArg(word string, kind Kind) (arg, error) {
	name, value, named := strings.Cut(word, "=")
	if !named {
		value = word
	}
	value, typeName, typed := strings.Cut(value, ":")
	if !named {
		name = strings.TrimLeft(value, "%$")
	}
	a := arg{name: name}
	if !isName(name) {
		return a, fmt.Errorf("%q is not an argument; write NAME=VALUE:TYPE, such as size=arg1:u64", word)
	}
	if typed && !a.setType(typeName) {
		return a, fmt.Errorf("%q is not a type; the types are u8 to u64, s8 to s64, x8 to x64 and string", typeName)
	}
	for strings.HasSuffix(value, ")") {
		number, inner, ok := strings.Cut(value[:len(value)-1], "(")
		offset, err := strconv.ParseInt(number, 0, 64)
		if !ok || err != nil {
			return a, fmt.Errorf("%q does not read memory; write +OFFSET(VALUE), such as +8(arg1)", value)
		}
		a.loads, value = slices.Insert(a.loads, 0, offset), inner
	}
	return a, a.setSource(strings.TrimPrefix(value, "$"), kind)
}

func (a *arg) setSource(value string, kind Kind) error {
	var ok bool
	a.register, ok = strings.CutPrefix(value, "%")
	if ok {
		a.from = fromRegister
		for _, arch := range []*regs.Arch{regs.AMD64, regs.I386, regs.ARM64, regs.Loong64} {
			if _, ok := register(arch, a.register); ok {
				return nil
			}
		}
		return fmt.Errorf("there is no register %s", value)
	}
	if value == "ret" || value == "retval" || value == "duration" {
		a.from = fromResult
		if value == "duration" {
			a.from = fromDuration
		}
		switch {
		case kind != Syscall && kind != Function:
			return fmt.Errorf("only a function or a system call has %s", value)
		case a.from == fromDuration && (a.size != 0 || len(a.loads) > 0):
			return errors.New("duration is a time, and has no other type")
		}
		return nil
	}
	a.position, ok = position(value)
	if !ok {
		return fmt.Errorf("%q is not a value; write arg1 to arg%d, ret, duration, %%REGISTER or +OFFSET(VALUE)", value, mostPositions)
	}
	if kind == Syscall && a.position > 6 {
		return fmt.Errorf("a system call has no %s", value)
	}
	return nil
}

func (a *arg) setType(name string) bool {
	if name == "string" || name == "ustring" {
		a.format, a.size = Text, 8
		return true
	}
	if name == "" {
		return false
	}
	letter := strings.IndexByte("xus", name[0])
	width := slices.Index([]string{"8", "16", "32", "64"}, name[1:])
	a.format, a.size = Format(letter), 1<<max(width, 0)
	return letter >= 0 && width >= 0
}

func isName(word string) bool {
	return word != "" && nameLength(word) == len(word) && (word[0] < '0' || word[0] > '9')
}

// nameLength counts the letters, digits and underscores that text starts with.
func nameLength(text string) int {
	for i, c := range []byte(text) {
		if c != '_' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') {
			return i
		}
	}
	return len(text)
}

// register finds a register by any of its names. A part of one stands for the whole, as in uprobes.
func register(arch *regs.Arch, name string) (regs.Reg, bool) {
	if r, ok := arch.Register(name); ok || name == "" {
		return r, ok
	}
	switch arch {
	case regs.ARM64:
		if name[0] == 'w' {
			return arch.Register("x" + name[1:])
		}
		return arch.Register(map[string]string{"fp": "x29", "lr": "x30"}[name])
	case regs.Loong64:
		const names = "zero ra tp sp a0 a1 a2 a3 a4 a5 a6 a7 t0 t1 t2 t3 t4 t5 t6 t7 t8 u0 fp s0 s1 s2 s3 s4 s5 s6 s7 s8"
		return arch.Register("r" + strconv.Itoa(slices.Index(strings.Fields(names), name)))
	}
	if name[0] == 'r' {
		return arch.Register(strings.TrimRight(name, "dwb"))
	}
	name = strings.TrimPrefix(name, "e")
	if low, ok := strings.CutSuffix(name, "l"); ok {
		name = low
		if len(low) == 1 {
			name += "x"
		}
	}
	return arch.Register(arch.Names[0][:1] + name)
}
