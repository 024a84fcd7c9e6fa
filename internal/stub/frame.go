package stub

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/regs"
)

// The words of a frame's header, as asm/layout.h has them.
const (
	markWord     = 0 // the stub's address with every bit flipped, by which a frame is known
	pcWord       = 1
	spWord       = 2
	numberWord   = 3
	argsWord     = 4
	resultWord   = 10
	flagsWord    = 11
	cursorWord   = 12 // the address of the step under way
	timevalWord  = 13 // the limit on each wait, or zero for none
	extraWord    = 15
	timespecWord = 16 // that limit, as the stub converts it before each step
	failuresWord = 18
	pollWord     = 19 // a struct pollfd
	headerWords  = 21

	stepWords = 8
	// topSize is the top of a frame: what the tail restores, and then a gap for the frame pointer that Go keeps below sp.
	topSize = 32
)

// A Frame is a thread's state while it is in the stub.
type Frame struct {
	Arch *regs.Arch
	// The thread goes on with these.
	PC, SP uint64
	Args   [6]uint64
	// Result grows by what each step returns that has the same Number, if that is positive.
	Result uint64
	Number int
	// Flags is the flags register of x86, and on arm64 the address of the exit to take.
	Flags uint64
	// Scratch is r11 on x86-64, and x16 and x17 on arm64.
	Scratch [2]uint64

	// Step is the address of the step under way. Only ReadFrame sets it.
	Step uint64
}

// A Step is a system call. The stub goes on to the next only if the result is as expected.
type Step struct {
	Number int
	Args   [6]uint64
	Expect uint64
}

// ReadFrame decodes the frame at the start of data, if there is one for the stub at base. It leaves out arm64's Scratch.
func ReadFrame(arch *regs.Arch, base uint64, data []byte) (f Frame, ok bool) {
	if len(data) < HeaderSize(arch) {
		return f, false
	}
	word := func(index int) uint64 { return arch.Word(data[index*arch.WordSize:]) }
	if (word(markWord)^^base)<<(64-8*arch.WordSize) != 0 {
		return f, false
	}
	f = Frame{
		Arch: arch, PC: word(pcWord), SP: word(spWord), Number: int(int32(word(numberWord))), Result: word(resultWord),
		Flags: word(flagsWord), Scratch: [2]uint64{word(extraWord)}, Step: word(cursorWord),
	}
	for i := range f.Args {
		f.Args[i] = word(argsWord + i)
	}
	return f, true
}

// HeaderSize is how much of a frame [ReadFrame] needs.
func HeaderSize(arch *regs.Arch) int { return headerWords * arch.WordSize }

// TimevalOffset is where in a frame [Builder.Timeval] is.
func TimevalOffset(arch *regs.Arch) uint64 { return uint64(timevalWord * arch.WordSize) }

// Restore gives a set the registers that the thread had when it made its call.
func (f *Frame) Restore(set *regs.Set) {
	set.Put(f.Arch.PC, f.PC)
	set.Put(f.Arch.SP, f.SP)
	set.Put(NumberRegister(f.Arch), uint64(f.Number))
	for i, reg := range f.Arch.SyscallArgs {
		set.Put(reg, f.Args[i])
	}
}

// ExpectAt returns the address of the result that is expected of the step under way.
func (f *Frame) ExpectAt() uint64 { return f.Step + uint64((stepWords-1)*f.Arch.WordSize) }

// TopAt returns the address of arm64's Scratch.
func (f *Frame) TopAt() uint64 { return f.SP - topSize }

// A Builder lays out a frame, with its steps and what they point to.
type Builder struct {
	Frame
	Steps []Step

	at       uint64
	data     []byte
	failures uint16
	poll     [2]uint32
}

// Build lays out a frame below the thread's stack pointer, and returns its address and bytes.
// fill adds the steps. It is called twice: first to learn the size, and then with the true addresses.
func (f Frame) Build(base uint64, fill func(*Builder)) (at uint64, bytes []byte) {
	b := &Builder{Frame: f}
	fill(b)
	top := f.SP - uint64(f.Arch.RedZone)
	if f.Arch.RedZone == 0 {
		top = f.SP - topSize
	}
	size := HeaderSize(f.Arch) + len(b.data) + (len(b.Steps)*stepWords+1)*f.Arch.WordSize
	b = &Builder{Frame: f, at: (top - uint64(size)) &^ 15}
	fill(b)

	var header [headerWords]uint64
	header[markWord], header[pcWord], header[spWord] = ^base, f.PC, f.SP
	header[numberWord], header[resultWord], header[flagsWord] = uint64(f.Number), f.Result, f.Flags
	header[cursorWord], header[failuresWord] = b.at+uint64(HeaderSize(f.Arch)+len(b.data)), uint64(b.failures)<<16
	copy(header[argsWord:], f.Args[:])
	if f.Arch == regs.AMD64 {
		header[extraWord] = f.Scratch[0]
	}
	bytes = b.appendWords(make([]byte, 0, f.SP-b.at), header[:]...)
	binary.LittleEndian.PutUint32(bytes[pollWord*f.Arch.WordSize:], b.poll[0])
	binary.LittleEndian.PutUint32(bytes[pollWord*f.Arch.WordSize+4:], b.poll[1])
	bytes = append(bytes, b.data...)
	for _, step := range b.Steps {
		bytes = b.appendWords(bytes, uint64(step.Number))
		bytes = b.appendWords(bytes, step.Args[:]...)
		bytes = b.appendWords(bytes, step.Expect)
	}
	bytes = b.appendWords(bytes, ^uint64(0))
	switch f.Arch {
	case regs.I386:
		bytes = b.appendWords(bytes[:top-b.at], f.PC)
	case regs.ARM64:
		bytes = b.appendWords(bytes[:top-b.at], f.Scratch[:]...)
	}
	return b.at, bytes
}

func (b *Builder) appendWords(bytes []byte, words ...uint64) []byte {
	for _, word := range words {
		if b.Arch.WordSize == 4 {
			bytes = binary.LittleEndian.AppendUint32(bytes, uint32(word))
		} else {
			bytes = binary.LittleEndian.AppendUint64(bytes, word)
		}
	}
	return bytes
}

// Words adds words to the frame, and returns their address.
func (b *Builder) Words(words ...uint64) uint64 {
	at := b.at + uint64(HeaderSize(b.Arch)+len(b.data))
	b.data = b.appendWords(b.data, words...)
	return at
}

// String adds a C string to the frame, and returns its address.
func (b *Builder) String(text string) uint64 {
	at := b.Words()
	b.data = append(b.data, text...)
	b.data = append(b.data, make([]byte, 8-len(text)%8)...)
	return at
}

// PollFD sets the frame's struct pollfd, and returns its address. The stub takes no further step once it shows one of the failures.
func (b *Builder) PollFD(fd uint64, events, failures uint16) uint64 {
	b.poll, b.failures = [2]uint32{uint32(fd), uint32(events)}, failures
	return b.address(pollWord)
}

// Timeval is the address at which a step may put a time limit.
func (b *Builder) Timeval() uint64 { return b.address(timevalWord) }

// Timespec is the address of that limit in the form that ppoll takes. It is 68 years if there is none.
func (b *Builder) Timespec() uint64 { return b.address(timespecWord) }

// Guard is the address of three words. On arm64 the stub takes no further step unless the first is zero.
func (b *Builder) Guard() uint64 { return b.address(extraWord) }

func (b *Builder) address(word int) uint64 { return b.at + uint64(word*b.Arch.WordSize) }
