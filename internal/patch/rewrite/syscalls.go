package rewrite

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
)

// A SystemCall is an instruction that loads the number of one, shortly before it is made.
type SystemCall struct {
	Addr     uint64
	Function symbols.Symbol // zero if it has none
	InGo     bool
	Unsure   bool // Addr is not known to be the start of an instruction
}

// SystemCalls finds where the module makes some system calls by itself, or by way of Go's package syscall.
// The numbers must be the same each time.
func (c *Code) SystemCalls(numbers []int) []SystemCall {
	if c.systemCalls != nil {
		return c.systemCalls
	}
	c.systemCalls = []SystemCall{}
	loads := c.loadsX86
	if c.arch == regs.ARM64 {
		loads = c.loadsARM64
	}
	for _, number := range numbers {
		for _, vaddr := range loads(uint32(number)) {
			if call, found := c.systemCallAt(vaddr); found {
				c.systemCalls = append(c.systemCalls, call)
			}
		}
	}
	return c.systemCalls
}

// loadsX86 finds what may be a move of a number to eax or, in Go, to the top of the stack.
func (c *Code) loadsX86(number uint32) (found []uint64) {
	opcodes := []string{"\xb8"}
	if len(c.goBounds) > 0 && c.arch == regs.I386 {
		opcodes = append(opcodes, "\xc7\x04\x24")
	} else if len(c.goBounds) > 0 {
		opcodes = append(opcodes, "\x48\xc7\x04\x24")
	}
	text, constant := c.module.Bytes(c.start), binary.LittleEndian.AppendUint32(nil, number)
	for at := 0; ; at++ {
		n := bytes.Index(text[at:], constant)
		if n < 0 {
			return found
		}
		at += n
		for _, opcode := range opcodes {
			if bytes.HasSuffix(text[:at], []byte(opcode)) {
				found = append(found, c.start+uint64(at-len(opcode)))
			}
		}
	}
}

// loadsARM64 finds the moves of a number to x8 or, in Go, to any register.
func (c *Code) loadsARM64(number uint32) (found []uint64) {
	const movz, wide, register, forKernel = 0x52800000, 1 << 31, 31, 8
	text := c.module.Bytes(c.start)
	for at := 0; at+4 <= len(text); at += 4 {
		w := binary.LittleEndian.Uint32(text[at:])
		if w&^(wide|register) == movz|number<<5 && (w&register == forKernel || len(c.goBounds) > 0) {
			found = append(found, c.start+uint64(at))
		}
	}
	return found
}

func (c *Code) systemCallAt(vaddr uint64) (SystemCall, bool) {
	function, inGo := c.goFunctionAt(vaddr)
	if !c.leadsToSystemCall(vaddr) {
		return SystemCall{}, false
	}
	if !inGo {
		function, _ = c.module.SymbolAt(vaddr)
	}
	_, _, bounded := c.bounds(vaddr)
	return SystemCall{vaddr, function, inGo, !bounded && c.arch != regs.ARM64}, true
}

// leadsToSystemCall looks at the instructions from an address up to the first call.
func (c *Code) leadsToSystemCall(vaddr uint64) bool {
	const furthest = 32
	isGoWrapper := func(target uint64) bool {
		function, _ := c.goFunctionAt(target)
		return strings.Contains(function.Name, "Syscall") || strings.Contains(function.Name, "syscall")
	}
	if c.arch == regs.ARM64 {
		for at := vaddr; at < vaddr+4*furthest && at%4 == 0; at += 4 {
			if w := c.word(at); w == 0xd4000001 || w&0xfc000000 == 0x94000000 { // svc, bl
				return w == 0xd4000001 || isGoWrapper(at+signed(w, 0, 26)<<2)
			}
		}
		return false
	}
	i, ok := c.decode(vaddr)
	for n := 0; ok && n < furthest; n++ {
		if slices.Contains([]string{"\x0f\x05", "\xcd\x80", "\x65\xff\x15\x10\x00\x00\x00"}, string(i.bytes)) {
			return true // syscall, int 0x80, and i386's call through the vDSO
		}
		if i.isCall() || !i.fallsThrough() {
			return i.kind == call && isGoWrapper(i.target)
		}
		i, ok = c.decode(i.end())
	}
	return false
}
