// Package elftest makes up ELF files that no linker would write.
package elftest

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
)

// A Section is one to put in a file.
type Section struct {
	Name  string
	Data  []byte
	Flags elf.SectionFlag
	Link  uint32 // the first section is number 2
}

// Build returns an x86-64 file with these sections, and one segment of code that spans 4 GiB from address 0.
func Build(sections ...Section) []byte {
	const headerSize, programSize = 64, 56
	file, names := make([]byte, headerSize+programSize), []byte{0}
	table := []elf.Section64{{Size: uint64(len(sections) + 2)}, {}}
	for _, s := range sections {
		table = append(table, elf.Section64{
			Name: uint32(len(names)), Flags: uint64(s.Flags), Off: uint64(len(file)), Size: uint64(len(s.Data)), Link: s.Link,
		})
		file, names = append(file, s.Data...), append(names, s.Name+"\x00"...)
	}
	table[1].Off, table[1].Size = uint64(len(file)), uint64(len(names))
	file = append(file, names...)
	header := elf.Header64{Type: uint16(elf.ET_DYN), Machine: uint16(elf.EM_X86_64), Phoff: headerSize, Phnum: 1, Shoff: uint64(len(file)), Shstrndx: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	copy(file, Bytes(header, elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Filesz: 4 << 30, Memsz: 4 << 30}))
	return append(file, Bytes(table)...)
}

// Bytes joins strings, and values of a fixed size in little-endian order. An int takes one byte.
func Bytes(parts ...any) (data []byte) {
	for _, part := range parts {
		var err error
		switch part := part.(type) {
		case string:
			data = append(data, part...)
		case int:
			data = append(data, byte(part))
		default:
			data, err = binary.Append(data, binary.LittleEndian, part)
		}
		if err != nil {
			panic(fmt.Sprintf("%T: %v", part, err))
		}
	}
	return data
}

// Sized is Bytes with its 32-bit length in front, as a DWARF unit or table has.
func Sized(parts ...any) []byte {
	data := Bytes(parts...)
	return Bytes(uint32(len(data)), data)
}
