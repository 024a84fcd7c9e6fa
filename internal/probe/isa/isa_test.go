package isa

import (
	"bytes"
	"debug/elf"
	"encoding/hex"
	"flag"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
)

// flat is memory in which every word holds its own address, plus one.
type flat struct{}

func (flat) Load(addr uint64, _ int) (uint64, bool) { return addr + 1, true }
func (flat) Store(uint64, uint64, int) bool         { return true }

func TestPlans(t *testing.T) {
	const addr, copyAt = 0x401230, 0x402000
	x := func(text string) []byte { code, _ := hex.DecodeString(text); return code }
	for _, c := range []struct {
		arch   *regs.Arch
		code   []byte
		next   uint64 // if it is emulated, and then reg has value
		reg    regs.Reg
		value  uint64
		copied []byte
		target uint64
	}{
		{arch: regs.AMD64, code: x("4889f8"), next: addr + 3, reg: 0, value: 0x105},                                     // mov %rdi,%rax
		{arch: regs.AMD64, code: x("ff15f0ffffff"), next: addr - 9, reg: 7, value: 0x107 - 8},                           // call *-16(%rip)
		{arch: regs.AMD64, code: x("833d0010000001"), copied: x("833d3002000001cc")},                                    // cmpl $1,0x1000(%rip)
		{arch: regs.AMD64, code: x("62f17c48100500100000"), copied: x("62f17c48100530020000cc")},                        // vmovups 0x1000(%rip),%zmm0
		{arch: regs.AMD64, code: x("0f8410000000"), copied: x("0f8401000000cccc"), target: addr + 0x16},                 // je
		{arch: regs.I386, code: x("8b0d00100000"), copied: x("8b0d00100000cc")},                                         // mov 0x1000,%ecx
		{arch: regs.ARM64, code: words(0xa9bf7bfd), copied: words(0xa9bf7bfd, arm64Trap)},                               // stp x29, x30, [sp, #-16]!
		{arch: regs.ARM64, code: words(0xf0ffffe1), next: addr + 4, reg: 1, value: 0x400000},                            // adrp x1, .-0x1000
		{arch: regs.ARM64, code: words(0x97fffffe), next: addr - 8, reg: 30, value: addr + 4},                           // bl .-8
		{arch: regs.ARM64, code: words(0xd63f03c0), next: 0x11e, reg: 30, value: addr + 4},                              // blr x30
		{arch: regs.ARM64, code: words(0x58000042), next: addr + 4, reg: 2, value: addr + 9},                            // ldr x2, .+8
		{arch: regs.ARM64, code: words(0xb4ffffc0), copied: words(0xb4000040, arm64Trap, arm64Trap), target: addr - 8},  // cbz x0, .-8
		{arch: regs.ARM64, code: words(0x370fffc0), copied: words(0x37080040, arm64Trap, arm64Trap), target: addr - 8},  // tbnz w0, #1, .-8
		{arch: regs.Loong64, code: words(0x1a000024), next: addr + 4, reg: 4, value: 0x402000},                          // pcalau12i a0, 1
		{arch: regs.Loong64, code: words(0x57fffbff), next: addr - 8, reg: 1, value: addr + 4},                          // bl -8
		{arch: regs.Loong64, code: words(0x4c000020), next: 0x101, reg: 0, value: 0x100},                                // ret
		{arch: regs.Loong64, code: words(0x43fff89f), copied: words(0x40000880, 0x2a0000, 0x2a0000), target: addr - 8},  // beqz a0, -8
		{arch: regs.Loong64, code: words(0x58001085), copied: words(0x58000885, 0x2a0000, 0x2a0000), target: addr + 16}, // beq a0, a1, 16
	} {
		p, err := For(c.arch).Plan(c.code, addr, copyAt)
		if err != nil || c.copied != nil && (!bytes.Equal(p.Copy, c.copied) || p.Target != c.target) {
			t.Errorf("%s %x: %+v, %v", c.arch.Name, c.code, p, err)
		}
		if c.copied != nil || err != nil {
			continue
		}
		r := regs.Set{Arch: c.arch}
		for i := range c.arch.Names {
			r.Put(regs.Reg(i), 0x100+uint64(i))
		}
		if next, _ := p.Emulate(&r, flat{}); next != c.next || get(&r, c.reg) != c.value {
			t.Errorf("%s %x: next %#x, value %#x", c.arch.Name, c.code, next, get(&r, c.reg))
		}
	}
}

func TestSystemCallsAreNotMoved(t *testing.T) {
	for _, arch := range []*regs.Arch{regs.AMD64, regs.I386, regs.ARM64, regs.Loong64} {
		if _, err := For(arch).Plan(For(arch).Syscall, 0, 0); err == nil {
			t.Error(arch.Name)
		}
	}
}

// A length that is wrong would corrupt a program. A static C library has instructions of every age.
func TestX86PlansAgreeWithObjdump(t *testing.T) {
	testprog.Slow(t)
	program := testprog.C(t, "trace/subject.c", "-w", "-ldl", "-static")
	if f, err := elf.Open(program); err != nil || f.Close() != nil || f.Machine != elf.EM_X86_64 {
		t.Skip("the compiler is not for x86-64")
	}
	var all, undecoded int
	for line := range strings.Lines(testprog.Must(t, exec.Command(testprog.Need(t, "objdump"), "-d", "--insn-width=15", program))) {
		fields := strings.Split(line, "\t")
		if len(fields) != 3 {
			continue
		}
		all++
		addr, _ := strconv.ParseUint(strings.Trim(fields[0], " :"), 16, 64)
		code, _ := hex.DecodeString(strings.ReplaceAll(fields[1], " ", ""))
		p, err := amd64.Plan(append(code, make([]byte, 8)...), addr, addr+0x100)
		moved := p.Copy != nil && p.Target == 0 && !bytes.HasPrefix(p.Copy, code)
		switch {
		case err != nil:
			undecoded++
		case p.Length != uint64(len(code)), p.Copy != nil && moved != strings.Contains(line, "(%rip)"):
			t.Errorf("%s: %+v", line, p)
		}
	}
	if all < 50_000 || undecoded > all/100 {
		t.Errorf("%d of %d instructions have no plan", undecoded, all)
	}
}

var crossCompile = flag.Bool("cross", false, "build Go for every architecture, which takes a minute")

func TestGoStackChecks(t *testing.T) {
	testprog.Slow(t)
	for _, arch := range []*regs.Arch{regs.AMD64, regs.I386, regs.ARM64, regs.Loong64} {
		if arch != regs.AMD64 && !*crossCompile {
			continue
		}
		f, err := elf.Open(testprog.Go(t, "./testdata/trace/goroutines", "GOARCH="+arch.Name))
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		all, _ := f.Symbols()
		text, _ := f.Section(".text").Data()
		for _, s := range all {
			if want, ok := map[string]bool{"main.descend": true, "main.main": true, "fmt.Fprintln": true, "runtime.memmove": false}[s.Name]; ok {
				if length := For(arch).GoStackCheck(text[s.Value-f.Section(".text").Addr:]); (length > 0) != want || length >= s.Size {
					t.Errorf("%s on %s: %d", s.Name, arch.Name, length)
				}
			}
		}
	}
}

func FuzzPlan(f *testing.F) {
	f.Add([]byte{0x62, 0xf1, 0x7c, 0x48, 0x10, 0x05, 0, 0x10, 0, 0})
	f.Add([]byte{0x49, 0x3b, 0x66, 0x10, 0x76, 0x00, 0xe8, 0, 0, 0, 0, 0xeb, 0xf3})
	f.Add(words(0x28c042d4, 0x44000c80))
	f.Fuzz(func(t *testing.T, code []byte) {
		for _, arch := range []*regs.Arch{regs.AMD64, regs.I386, regs.ARM64, regs.Loong64} {
			For(arch).GoStackCheck(code)
			For(arch).Boundary(code, uint64(len(code)))
			p, err := For(arch).Plan(code, 0x1000, 0x2000)
			if err == nil && (len(p.Copy) > Room || p.Length > uint64(len(code)) || p.Copy == nil && p.Emulate == nil) {
				t.Errorf("%s: %+v", arch.Name, p)
			}
			if p.Emulate != nil {
				p.Emulate(&regs.Set{Arch: arch}, flat{})
			}
		}
	})
}
