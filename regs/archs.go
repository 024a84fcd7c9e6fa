package regs

import "debug/elf"

// AMD64 is x86-64.
var AMD64 = &Arch{
	Name: "amd64", WordSize: 8, machine: elf.EM_X86_64,
	PC: 16, SP: 7, FP: 6, Link: None,
	Names: []string{
		"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
		"r9", "r10", "r11", "r12", "r13", "r14", "r15", "rip",
	},
	CalleeSaved: 1<<3 | 1<<6 | 0xf<<12,
	CallArgs:    []Reg{5, 4, 1, 2, 8, 9},
	SyscallArgs: [6]Reg{5, 4, 1, 10, 8, 9},
	Result:      0,
	RedZone:     128,
	kernelOrder: []Reg{
		15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5,
		None, 16, None, None, 7, None, ThreadPointer,
	},
}

// I386 is 32-bit x86.
var I386 = &Arch{
	Name: "386", WordSize: 4, machine: elf.EM_386,
	PC: 8, SP: 4, FP: 5, Link: None,
	Names:       []string{"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip"},
	CalleeSaved: 1<<3 | 1<<5 | 1<<6 | 1<<7,
	SyscallArgs: [6]Reg{3, 1, 2, 6, 7, 5},
	Result:      0,
	kernelOrder: []Reg{3, 1, 2, 6, 7, 5, 0, None, None, None, None, None, 8, None, None, 4},
}

// ARM64 is AArch64.
var ARM64 = &Arch{
	Name: "arm64", WordSize: 8, machine: elf.EM_AARCH64,
	PC: 32, SP: 31, FP: 29, Link: 30,
	Names: []string{
		"x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10",
		"x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
		"x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp", "pc",
	},
	CalleeSaved: 0x7ff << 19,
	CallArgs:    []Reg{0, 1, 2, 3, 4, 5, 6, 7},
	SyscallArgs: [6]Reg{0, 1, 2, 3, 4, 5},
	Result:      0,
	kernelOrder: []Reg{
		0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
		17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32,
	},
}

// Loong64 is 64-bit LoongArch.
var Loong64 = &Arch{
	Name: "loong64", WordSize: 8, machine: elf.EM_LOONGARCH,
	PC: 32, SP: 3, FP: 22, Link: 1,
	Names: []string{
		"r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10",
		"r11", "r12", "r13", "r14", "r15", "r16", "r17", "r18", "r19", "r20", "r21",
		"r22", "r23", "r24", "r25", "r26", "r27", "r28", "r29", "r30", "r31", "pc",
	},
	CalleeSaved: 1<<2 | 0x3ff<<22,
	CallArgs:    []Reg{4, 5, 6, 7, 8, 9, 10, 11},
	SyscallArgs: [6]Reg{4, 5, 6, 7, 8, 9},
	Result:      4,
	kernelOrder: []Reg{
		0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
		17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, None, 32,
	},
}
