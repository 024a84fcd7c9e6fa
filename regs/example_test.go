package regs_test

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"log"

	"github.com/fpstack/fpstack/regs"
)

// This reads the registers of a thread in an arm64 core file, on any machine.
func Example() {
	arch, err := regs.ForELF(elf.EM_AARCH64, elf.ELFCLASS64)
	if err != nil {
		log.Fatal(err)
	}
	// The kernel's order is x0 to x30, sp, pc.
	raw, _ := binary.Append(nil, binary.LittleEndian, [33]uint64{0: 42, 31: 0x7ff0, 32: 0x401000})
	set := arch.Decode(raw)
	fmt.Printf("%s pc=%#x sp=%#x\n", arch.Name, set.PC(), set.SP())

	first := arch.CallArgs[0]
	value, known := set.Get(first)
	fmt.Println(arch.Names[first], value, known)

	// A caller's frame has only what survives a call.
	set.Keep(arch.CalleeSaved)
	_, known = set.Get(first)
	fmt.Println(known)
	// Output:
	// arm64 pc=0x401000 sp=0x7ff0
	// x0 42 true
	// false
}
