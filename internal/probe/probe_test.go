package probe

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/regs"
)

var arches = []*regs.Arch{regs.AMD64, regs.I386, regs.ARM64, regs.Loong64}

// moment has 0x100+N in register N, and at each address a byte that is its low byte.
func moment(arch *regs.Arch) *Moment {
	memory := make([]byte, 0x2000)
	for i := range memory {
		memory[i] = byte(i)
	}
	m := &Moment{Regs: &regs.Set{Arch: arch}, Memory: bytes.NewReader(memory), Bias: 0x1000}
	for r := range arch.Names {
		m.Regs.Put(regs.Reg(r), 0x100+uint64(r))
	}
	return m
}

func lookup(name string) (uint64, bool) {
	addr, ok := map[string]uint64{"counter": 0x40, "_GLOBAL_OFFSET_TABLE_": 0x30}[name]
	return addr, ok
}

func TestPoints(t *testing.T) {
	for text, want := range map[string]Probe{
		"malloc":                         {name: "malloc"},
		"libc.so.6:malloc size=arg1:u64": {module: "libc.so.6", name: "malloc"},
		"libc.so.6:0xa4704":              {Kind: Address, module: "libc.so.6", name: "0xa4704", offset: 0xa4704},
		"main+0x10":                      {name: "main", offset: 16},
		"a::b(int, char) const x=arg2":   {name: "a::b(int, char) const"},
		"libx:a::operator+":              {module: "libx", name: "a::operator+"},
		"operator new size=arg1":         {name: "operator new"},
		"name[abi:cxx11]":                {name: "name[abi:cxx11]"},
		"usdt:python:function__entry":    {Kind: Static, provider: "python", name: "function__entry"},
		"mark:here":                      {Kind: Marker, name: "here"},
		"syscall:mprotect if ret < 0":    {Kind: Syscall, name: "mprotect"},
	} {
		p, err := Parse(text)
		if err != nil || p.Kind != want.Kind || p.module != want.module || p.provider != want.provider || p.name != want.name || p.offset != want.offset {
			t.Errorf("%s: %+v, %v", text, p, err)
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		" ": "no place", "libc:": "must follow", "libc:0xzz": "not an address", "f x=arg1:int": "not a type",
		"f x=arg0": "not a value", "f x=%foo": "no register", "usdt:f x=ret": "only a function or a system call", "syscall:read arg7": "no arg7",
		"f x=arg1 x=arg2": "two arguments", "f x=(arg1)": "does not read memory", "f 1=arg1": "not an argument",
		"f if": "not a filter", "f x=arg1 if x >": "not a filter", "f x=arg1 if x == 1 2": "not a filter",
		"f if x > 1": "no argument", "f x=arg1 if x == big": "is a number", "f if comm > 1": "is text",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", text, err, want)
		}
	}
}

func TestFilters(t *testing.T) {
	who := &Who{PID: 5, TID: 6, Command: "make", Thread: "a b"}
	values := []Value{{"n", Signed, math.MaxUint64 - 1, ""}, {"big", Unsigned, math.MaxUint64, ""}, {"s", Text, 0, "/etc/hosts"}, {Name: "lost", Format: Unreadable}}
	for filter, want := range map[string]bool{
		"n == -2": true, "n < 0": true, "n <= -3": false, "n >= -2": true, "big > -1": true, "big != 0": true, "n & 1": false, "big&0x10": true,
		`s ~ "/e?c/*"`: true, "s ~ *host": false, "s != /etc/hosts": false, `thread == "a b"`: true, "lost != 0": false,
		"pid == 1 && tid == 1 || comm == make": true, "pid==5||tid==1&&comm==x": true, "pid == 5 && tid == 5": false,
	} {
		p, err := Parse("f n=arg1:s64 big=arg2 s=arg3:string lost=arg4 if " + filter)
		if err != nil || p.Passes(who, values) != want {
			t.Errorf("%s: want %v (%v)", filter, want, err)
		}
	}
}

func TestRegisterNames(t *testing.T) {
	for arch, pairs := range map[*regs.Arch]string{
		regs.AMD64: "rdi rdi di rdi edi rdi dil rdi al rax r8d r8 r15b r15 ip rip", regs.I386: "ax eax eax eax dl edx sp esp",
		regs.ARM64: "w3 x3 x0 x0 lr x30 sp sp", regs.Loong64: "r4 r4 a0 r4 sp r3 s8 r31 fp r22",
	} {
		for pair := range slices.Chunk(strings.Fields(pairs), 2) {
			if r, ok := register(arch, pair[0]); !ok || arch.Names[r] != pair[1] {
				t.Errorf("%s on %s is not %s", pair[0], arch.Name, pair[1])
			}
		}
	}
}

func TestOperands(t *testing.T) {
	for _, c := range []struct {
		arch       *regs.Arch
		text, want string
	}{
		{regs.AMD64, "8@%rdi -4@$-5 1@%al 2@-8(%rbp) 1@1(%rax,%rdx,2) 1@(,%rdx,4)", "105 fffffffffffffffb 0 fffe 3 4"},
		{regs.AMD64, "1@counter(%rip) 1@4+counter(%rip) -1@counter+64(%rip) 8@$counter", "40 44 ffffffffffffff80 1040"},
		{regs.AMD64, "1@unknown(%rip) 8f@%xmm0 3@%rax 8@%fs:0 1@%ah 8@8(%rip)", "? ? ? ? ? ?"},
		{regs.I386, "4@%eax 1@counter@GOTOFF(%ebx) 12(%esp)", "100 13 13121110"},
		{regs.ARM64, "8@x1 -4@7 1@[sp, 12] 1@[x2] 1@[x1, x2] 1@[x0, x1, lsl 3] 4@xzr", "101 7 2b 2 3 8 0"},
		{regs.Loong64, "8@$r4 -4@-1 1@$r3,8 1@$r4,$r5", "104 ffffffffffffffff b 9"},
	} {
		point := Point{Probe: &Probe{Kind: Static}, operands: parseOperands(c.text, c.arch, lookup)}
		for i := range point.operands {
			point.args = append(point.args, positional(i+1))
		}
		var got []string
		for _, v := range point.Values(moment(c.arch), nil) {
			got = append(got, map[bool]string{true: "?", false: fmt.Sprintf("%x", v.Bits)}[v.Format == Unreadable])
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s on %s: %v, want %s", c.text, c.arch.Name, got, c.want)
		}
	}
}

func TestMarkerNames(t *testing.T) {
	for symbol, want := range map[string]string{
		"__mark_a_": "a", "__mark_a_b_.3": "a_b", "work.__mark_a_": "a", "work.__mark_a_.1": "a", "_ZZ4workvE9__mark_a_": "a",
		"__mark_a": "", "bench__mark_a_": "", "__mark__": "",
	} {
		if name, ok := markerName(symbol); ok != (want != "") || ok && name != want {
			t.Errorf("%s: %q, %v", symbol, name, ok)
		}
	}
}

func noteBytes(texts string) []byte {
	le := binary.LittleEndian
	body := append(le.AppendUint64(le.AppendUint64(le.AppendUint64(nil, 0x1000), 0x2000), 0x3000), texts...)
	data := append(le.AppendUint32(le.AppendUint32(le.AppendUint32(nil, 8), uint32(len(body))), 3), "stapsdt\x00"...)
	return append(append(data, body...), make([]byte, -len(body)&3)...)
}

func TestNotes(t *testing.T) {
	whole := noteBytes("p\x00n\x008@%rax\x00")
	got := parseNotes(slices.Concat(noteBytes("no ends"), whole, whole[:30]), regs.AMD64, 0x2010)
	if want := []note{{"p", "n", "8@%rax", 0x1010, 0x3010}}; !slices.Equal(got, want) {
		t.Errorf("%+v", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`libc.so.6:mal*+4 size=arg1:u64 p=+8(-4(%rdi)):string if size > 1 && p ~ "a*" || comm == x`)
	f.Add("syscall:* arg1 ret if ret & 1")
	f.Add("usdt:a:b x=arg12:s8")
	f.Add("_ZZ1fvE12__mark_bare_")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse(text)
		if err != nil {
			return
		}
		nearest(p.name, []string{text, "malloc"})
		plainIdentifier(p.name)
		markerName(text)
		if !glob("*"+text, text) {
			t.Errorf("%q does not match itself", text)
		}
		for _, arch := range arches {
			point := Point{Probe: p, args: p.args, operands: new(Point).callOperands(arch)}
			values := point.Values(moment(arch), nil)
			p.Passes(&Who{}, values)
			if len(values) != len(p.args) {
				t.Errorf("%d values for %d arguments", len(values), len(p.args))
			}
		}
	})
}

func FuzzNotes(f *testing.F) {
	f.Add(noteBytes("p\x00n\x00-4@counter+4(%rip) 8@-8(%rbp,%rax,4) 4f@[x0, x1, lsl 3] 8@$r3,8\x00"), uint64(0))
	f.Fuzz(func(t *testing.T, data []byte, base uint64) {
		for _, arch := range arches {
			for _, n := range parseNotes(data, arch, base) {
				point := Point{Probe: &Probe{Kind: Static}, operands: parseOperands(n.operands, arch, lookup)}
				for i := range point.operands {
					point.args = append(point.args, positional(i+1))
				}
				point.detail()
				if len(point.Values(moment(arch), nil)) > mostPositions {
					t.Error("too many arguments")
				}
			}
		}
	})
}
