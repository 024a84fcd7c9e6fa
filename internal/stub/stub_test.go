package stub_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/stub"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// memory is bytes at an address.
type memory struct {
	at   uint64
	data []byte
}

func (m memory) Bytes(addr uint64) []byte {
	if addr-m.at >= uint64(len(m.data)) {
		return nil
	}
	return m.data[addr-m.at:]
}

func (m memory) ReadAt(buf []byte, addr int64) (int, error) {
	return copy(buf, m.Bytes(uint64(addr))), nil
}

func TestLeaveOnlyWhereThereIsAStub(t *testing.T) {
	const pageEnd, pc, sp = 0x403000, 0x401234, 0x7ff000
	for _, arch := range []*regs.Arch{regs.AMD64, regs.I386, regs.ARM64, regs.Loong64} {
		code := stub.For(arch)
		base := pageEnd - code.Size()
		text := memory{base, []byte(code.Bytes)}
		at, bytes := stub.Frame{Arch: arch, PC: pc, SP: sp, Number: 64}.Build(base, func(*stub.Builder) {})
		leave := func(from, frame uint64, stack vmem.Frozen, text memory, more ...regs.Reg) bool {
			set := regs.Set{Arch: arch}
			set.Put(arch.PC, from)
			set.Put(arch.SP, frame)
			for _, reg := range more {
				set.Put(reg, pc)
			}
			_, ok := stub.Leave(&set, stack, text)
			if ok && (set.PC() != pc || set.SP() != sp) {
				t.Errorf("%s at +%d: the thread goes on at %#x with sp %#x", arch.Name, from-base, set.PC(), set.SP())
			}
			return ok
		}
		stack, other := memory{at, bytes}, memory{base, make([]byte, code.Size())}
		if !leave(base, at, stack, text) || !leave(base+code.After, at, stack, text) {
			t.Errorf("%s: the frame was not found", arch.Name)
		}
		if leave(base+code.After+4096, at, stack, text) || leave(base+code.Tail, sp, stack, other, 2, 12) {
			t.Errorf("%s: other code was taken for the stub", arch.Name)
		}
		var inTail bool
		switch arch {
		case regs.I386:
			inTail = leave(base+code.Tail, sp-32, stack, text)
		case regs.ARM64:
			exit := base + code.Tail + stub.ExitSize
			branchAt, branch, _ := stub.ExitBranch(exit, pc)
			copy(text.Bytes(branchAt), []byte{byte(branch), byte(branch >> 8), byte(branch >> 16), byte(branch >> 24)})
			inTail = leave(exit, at, stack, text) && leave(branchAt-4, sp-32, stack, text) && leave(branchAt, sp, stack, text)
		default:
			inTail = leave(base+code.Tail, sp, stack, text, 2, 12)
		}
		if !inTail {
			t.Errorf("%s: the tail was not left", arch.Name)
		}
	}
}

// The other stubs run under a tracer in archtest, which for loong64 takes a kernel that is built by hand.
func TestLoong64StubRuns(t *testing.T) {
	const text, stack, write, ppoll, pollOut = 0x200000, 0x300000, 64, 73, 4
	code := stub.For(regs.Loong64)
	base := text + 4096 - code.Size()
	frame := stub.Frame{Arch: regs.Loong64, PC: text + 0x100, SP: stack + 4096, Number: write, Result: 30, Args: [6]uint64{0, 0, 5}}
	at, bytes := frame.Build(base, func(b *stub.Builder) {
		b.Steps = []stub.Step{
			{Number: ppoll, Args: [6]uint64{b.PollFD(1, pollOut, 0), 1, b.Timespec()}, Expect: 1},
			{Number: write, Args: [6]uint64{1, b.String("one "), 4}, Expect: 4},
			{Number: write, Args: [6]uint64{1, b.String("two"), 3}, Expect: 9},
			{Number: write, Args: [6]uint64{1, b.String("never"), 5}},
		}
	})
	list := func(data []byte) string {
		return strings.ReplaceAll(strings.Trim(fmt.Sprintf("%d", data), "[]"), " ", ",")
	}
	// It enters the stub, and exits with the result plus its third argument, if its stack pointer is back.
	source := fmt.Sprintf(`.globl _start
_start: li.d $sp, %d
	b 1f
.org 0x100
	li.d $t1, %d
	xor $t1, $t1, $sp
	add.d $a0, $a0, $a2
	masknez $a0, $a0, $t1
	li.d $a7, 93
	syscall 0
.org %d
1:	.byte %s
.data
.org %d
	.byte %s
`, at, frame.SP, base-text, list([]byte(code.Bytes)), at-stack, list(bytes))
	program := filepath.Join(t.TempDir(), "stub")
	if err := os.WriteFile(program+".s", []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	testprog.Need(t, "ld.lld-19")
	testprog.Must(t, exec.Command(testprog.Need(t, "clang-19"), "--target=loongarch64-linux-gnu", "-nostdlib", "-static", "-fuse-ld=lld",
		fmt.Sprintf("-Wl,--image-base=0x100000,-Ttext=%#x,-Tdata=%#x", text, stack), program+".s", "-o", program))
	got := testprog.Run(t, exec.Command(testprog.Need(t, "qemu-loongarch64"), program))
	if got.Stdout != "one two" || got.Status != 30+4+3+5 {
		t.Errorf("%+v", got)
	}
}
