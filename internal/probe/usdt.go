package probe

import (
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/regs"
)

// A note describes one static marker. Its addresses are the module's own.
type note struct {
	provider, name, operands string
	addr, semaphore          uint64
}

// parseNotes reads .note.stapsdt, as far as it is whole. base is the address of
// .stapsdt.base, by which a note shows how far prelinking has moved the module; or zero.
func parseNotes(data []byte, arch *regs.Arch, base uint64) []note {
	const headerSize, markerType, mostNotes = 12, 3, 1 << 16
	padded := func(size uint64) uint64 { return (size + 3) &^ 3 }
	word := arch.WordSize
	var notes []note
	for le := binary.LittleEndian; len(data) >= headerSize && len(notes) < mostNotes; {
		ownerSize, size := uint64(le.Uint32(data)), uint64(le.Uint32(data[4:]))
		start := headerSize + padded(ownerSize)
		if start+size > uint64(len(data)) {
			break
		}
		body := data[start : start+size]
		if le.Uint32(data[8:]) == markerType && string(data[headerSize:][:ownerSize]) == "stapsdt\x00" && len(body) > 3*word && size <= longestSpec {
			if texts := strings.SplitN(string(body[3*word:]), "\x00", 4); len(texts) == 4 {
				var moved uint64
				if base != 0 {
					moved = base - arch.Word(body[word:])
				}
				n := note{texts[0], texts[1], texts[2], arch.Word(body) + moved, arch.Word(body[2*word:])}
				if n.semaphore != 0 {
					n.semaphore += moved
				}
				notes = append(notes, n)
			}
		}
		data = data[min(start+padded(size), uint64(len(data))):]
	}
	return notes
}

// parseOperands reads a note's arguments, each "SIZE@OPERAND" in the assembler's
// syntax. One that is not understood is Unreadable. lookup gives a symbol's address.
func parseOperands(text string, arch *regs.Arch, lookup func(string) (uint64, bool)) []operand {
	var operands []operand
	for _, word := range splitOutside(text, '[', ']') {
		if len(operands) == mostPositions {
			break
		}
		o := operand{base: regs.None, index: regs.None, scale: 1, size: arch.WordSize}
		size, where, sized := strings.Cut(word, "@")
		if !sized {
			where = word
		}
		ok := !sized || o.setSize(size)
		if arch == regs.AMD64 || arch == regs.I386 {
			ok = ok && o.parseATT(where, arch, lookup)
		} else {
			ok = ok && o.parseRISC(where, arch)
		}
		if !ok {
			o = operand{base: regs.None, index: regs.None, size: 8, format: Unreadable}
		}
		operands = append(operands, o)
	}
	return operands
}

// setSize reads "8", "-4" (signed) or "8f".
func (o *operand) setSize(text string) bool {
	o.format = Unsigned
	if rest, ok := strings.CutPrefix(text, "-"); ok {
		o.format, text = Signed, rest
	}
	if rest, ok := strings.CutSuffix(text, "f"); ok {
		o.format, text = Float, rest
	}
	o.size, _ = strconv.Atoi(text)
	return o.size == 4 || o.size == 8 || (o.size == 1 || o.size == 2) && o.format != Float
}

// parseATT reads "%rdi", "$5", "-8(%rbp,%rax,4)" or "counter+4(%rip)".
func (o *operand) parseATT(text string, arch *regs.Arch, lookup func(string) (uint64, bool)) (ok bool) {
	if name, isRegister := strings.CutPrefix(text, "%"); isRegister {
		o.base, ok = register(arch, name)
		return ok
	}
	text, constant := strings.CutPrefix(text, "$")
	o.memory = !constant
	sum, inner, indirect := strings.Cut(strings.TrimSuffix(text, ")"), "(")
	for term := range strings.FieldsFuncSeq(strings.ReplaceAll(sum, "-", "+-"), func(c rune) bool { return c == '+' }) {
		value, ok := integer(term)
		if name, fromTable := strings.CutSuffix(term, "@GOTOFF"); fromTable { // i386's position-independent code
			table, _ := lookup("_GLOBAL_OFFSET_TABLE_")
			value, ok = lookup(name)
			value, ok = value-table, ok && table != 0
		} else if !ok && !o.biased {
			value, ok = lookup(term)
			o.biased = true
		}
		o.offset += value
		if !ok {
			return false
		}
	}
	if !indirect || inner == "%rip" {
		return o.biased || !indirect && sum != ""
	}
	parts := strings.Split(inner, ",")
	for i, into := range []*regs.Reg{&o.base, &o.index}[:min(len(parts), 2)] {
		*into, ok = register(arch, strings.TrimPrefix(parts[i], "%"))
		if !ok && parts[i] != "" {
			return false
		}
	}
	if len(parts) > 2 {
		o.scale, ok = integer(parts[2])
	}
	return ok && len(parts) <= 3
}

// parseRISC reads arm64's "x0", "5", "[sp, 12]" and "[x0, x1, lsl 3]", and loong64's "$r4" and "$r3,8".
func (o *operand) parseRISC(text string, arch *regs.Arch) (ok bool) {
	parts := strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune("[], #$", c) })
	o.memory = strings.ContainsAny(text, "[,")
	if len(parts) == 4 && parts[2] == "lsl" {
		shift, ok := integer(parts[3])
		o.scale, parts = 1<<shift, parts[:2]
		if !ok {
			return false
		}
	}
	for i, into := range []*regs.Reg{&o.base, &o.index}[:min(len(parts), 2)] {
		if parts[i] == "xzr" || parts[i] == "wzr" {
			continue
		}
		*into, ok = register(arch, parts[i])
		if !ok {
			o.offset, ok = integer(parts[i])
			if !ok {
				return false
			}
		}
	}
	return len(parts) == 1 || len(parts) == 2
}

func integer(text string) (uint64, bool) {
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return uint64(n), true
	}
	n, err := strconv.ParseUint(text, 0, 64)
	return n, err == nil
}
