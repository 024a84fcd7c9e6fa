package node

import "encoding/binary"

// A translation is a list of instructions, each an opcode and its variable-length
// operands, that describes frames and their values. To save room, a run of them
// may be "as in an earlier translation".
type translationFormat struct {
	operands string // for each opcode, their count as a digit; the last opcode is such a run
	begin    byte   // the first of the two opcodes that begin a translation
}

// The first opcodes start a frame of the interpreter, and the next one of a builtin function.
const interpretedFrames, functionFrames = 2, 4

// An instruction is an opcode and its first operands.
type instruction struct {
	opcode   byte
	operands [2]uint64
}

type translatedFrame struct {
	literal int64 // the index of its SharedFunctionInfo
	offset  int64 // in its bytecode
}

// frames returns those of the translation at an offset, outermost first; none if it is damaged.
func (f translationFormat) frames(data []byte, at int64) (frames []translatedFrame) {
	signed := func(operand uint64) int64 { return int64(operand>>1) * (1 - 2*int64(operand&1)) }
	own := f.decode(data, at, nil)
	if len(own) > 0 && own[0].operands[0] != 0 { // the distance back to the earlier one
		own = f.decode(data, at, f.decode(data, at-int64(own[0].operands[0]), nil))
	}
	for _, i := range own {
		if i.opcode < interpretedFrames {
			frames = append(frames, translatedFrame{signed(i.operands[1]), signed(i.operands[0])})
		} else if i.opcode < functionFrames {
			frames = append(frames, translatedFrame{signed(i.operands[1]), noPosition})
		}
	}
	return frames
}

// decode returns one translation. If it needs more of the earlier one than there is, it returns only its beginning.
func (f translationFormat) decode(data []byte, at int64, earlier []instruction) (all []instruction) {
	if at < 0 || at >= int64(len(data)) || f.operands == "" {
		return nil
	}
	run := byte(len(f.operands) - 1)
	data = data[at:]
	for len(data) > 0 {
		i := instruction{opcode: data[0]}
		if begins := i.opcode-f.begin < 2; begins != (all == nil) {
			break
		}
		data = data[1:]
		count := 0
		if i.opcode > run { // a short run has its length in the opcode
			i = instruction{run, [2]uint64{uint64(i.opcode - run - 1)}}
		} else {
			count = int(f.operands[i.opcode] - '0')
		}
		for n := range count {
			operand, size := binary.Uvarint(data)
			if size <= 0 {
				return nil
			}
			data = data[size:]
			if n < len(i.operands) {
				i.operands[n] = operand
			}
		}
		switch length := i.operands[0]; {
		case i.opcode != run:
			all = append(all, i)
		case len(all) > len(earlier) || length > uint64(len(earlier)-len(all)):
			return all[:1]
		default:
			all = append(all, earlier[len(all):][:length]...)
		}
	}
	return all
}
