package tracee

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stub"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// A Stub remembers where in a process the stub is. The zero Stub is ready for use.
type Stub struct{ base uint64 }

var errNoRoom = errors.New("no module has room for the stub")

// install sees that the process has a stub that can return to pc. On arm64 it returns the exit that does.
func (s *Stub) install(memory Memory, arch *regs.Arch, pc uint64) (exit uint64, err error) {
	code := stub.For(arch)
	if s.base != 0 && holdsStub(memory, code, s.base) {
		exit, err = chooseExit(memory, arch, s.base, pc)
		if err == nil {
			return exit, nil
		}
	}
	mappings := readMappings(int(memory))
	for _, first := range permanentModules(int(memory), mappings) {
		host, ok := readHost(memory, arch, first)
		base := host.pageEnd - code.Size()
		m := mappings.Find(base)
		if !ok || !code.Fits(host.used, host.pageEnd) || m == nil || m.Path != first.Path || m.Perm != vmem.Read|vmem.Exec {
			continue
		}
		if _, _, reaches := stub.ExitBranch(base, pc); arch == regs.ARM64 && !reaches {
			continue
		}
		if !holdsStub(memory, code, base) && memory.poke(base, []byte(code.Bytes)) != nil {
			continue
		}
		exit, err = chooseExit(memory, arch, base, pc)
		if err != nil {
			continue
		}
		if glibcFile().MatchString(path.Base(first.Path)) {
			host.publishCFI(memory, code, base)
		}
		s.base = base
		return exit, nil
	}
	return 0, errNoRoom
}

// holdsStub compares all but arm64's exits. The last bytes are written last, so a stub that is half written does not count.
func holdsStub(memory Memory, code *stub.Code, base uint64) bool {
	found, err := memory.read(base, len(code.Bytes))
	return err == nil && string(found[:code.Tail]) == code.Bytes[:code.Tail] && string(found[code.CIE:]) == code.Bytes[code.CIE:]
}

// chooseExit finds or makes the exit of arm64's stub that branches to pc. None is ever changed, as a thread may be about to take it.
func chooseExit(memory Memory, arch *regs.Arch, base, pc uint64) (uint64, error) {
	if arch != regs.ARM64 {
		return 0, nil
	}
	for i := range uint64(stub.Exits) {
		exit := base + stub.For(arch).Tail + i*stub.ExitSize
		at, branch, reaches := stub.ExitBranch(exit, pc)
		found, err := memory.read(at, 4)
		if err != nil || !reaches {
			break
		}
		switch binary.LittleEndian.Uint32(found) {
		case branch:
			return exit, nil
		case 0:
			return exit, memory.poke(at, binary.LittleEndian.AppendUint32(nil, branch))
		}
	}
	return 0, errNoRoom
}

func readMappings(tid int) vmem.Map {
	text, _ := os.ReadFile(procfs.Path(tid) + "/maps") // without them, nothing is written
	return procfs.ParseMaps(text)
}

var glibcFile = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(ld-linux.*\.so\.\d|libc\.so\.6|(ld|libc)-2\.\d+\.so)$`)
})

// permanentModules returns the first mappings of modules that are never unloaded: glibc's, which can
// have the stub's CFI, the loader first; then the vDSO and the program.
func permanentModules(tid int, mappings vmem.Map) (modules []vmem.Mapping) {
	exe, _ := os.Readlink(procfs.Path(tid) + "/exe")
	glibc := func(m vmem.Mapping, prefix string) bool {
		name := path.Base(m.Path)
		return strings.HasPrefix(name, prefix) && glibcFile().MatchString(name)
	}
	for _, wanted := range []func(vmem.Mapping) bool{
		func(m vmem.Mapping) bool { return glibc(m, "ld") },
		func(m vmem.Mapping) bool { return glibc(m, "libc") },
		func(m vmem.Mapping) bool { return m.Path == "[vdso]" },
		func(m vmem.Mapping) bool { return m.Path != "" && (m.Path == exe || m.Path+" (deleted)" == exe) },
	} {
		// Of several, the highest is the one that the program started with. Others come from dlmopen or mmap.
		for _, m := range slices.Backward(mappings) {
			if m.Offset == 0 && wanted(m) {
				modules = append(modules, m)
				break
			}
		}
	}
	return modules
}

// A host is a module as a place for the stub: the bytes between the end of its code and the end of that page.
type host struct {
	start, used, pageEnd uint64
	sizeAt               uint64 // the address of the code segment's p_memsz
	cfiTable             uint64 // .eh_frame_hdr, or zero
}

func readHost(memory Memory, arch *regs.Arch, first vmem.Mapping) (h host, ok bool) {
	const headers = 1024
	data, err := memory.read(first.Start, headers)
	if err != nil || !bytes.HasPrefix(data, []byte(elf.ELFMAG)) {
		return h, false
	}
	// The two classes of ELF have the same fields in other places.
	size := uint64(arch.WordSize)
	half := func(at uint64) uint64 { return uint64(binary.LittleEndian.Uint16(data[at:])) }
	table, entrySize, count := arch.Word(data[24+size:]), half(30+3*size), half(32+3*size)
	flagsAt, addressAt := uint64(4), uint64(16)
	if size == 4 {
		flagsAt, addressAt = 24, 8
	}
	if entrySize < 7*size || table > headers || table+count*entrySize > headers {
		return h, false
	}
	page := uint64(os.Getpagesize())
	var bias uint64
	for i, loads := uint64(0), 0; i < count; i++ {
		entry := data[table+i*entrySize:]
		address, length := arch.Word(entry[addressAt:]), arch.Word(entry[addressAt+2*size:])
		switch elf.ProgType(binary.LittleEndian.Uint32(entry)) {
		case elf.PT_GNU_EH_FRAME:
			h.cfiTable = bias + address
		case elf.PT_LOAD:
			if loads == 0 {
				bias = first.Start - address&^(page-1)
			}
			loads++
			if elf.ProgFlag(entry[flagsAt])&elf.PF_X != 0 {
				h.start, h.used = bias+address, bias+address+length
				h.pageEnd, h.sizeAt = (h.used+page-1)&^(page-1), first.Start+table+i*entrySize+addressAt+3*size
			} else if bias+address < h.pageEnd {
				return h, false
			}
		}
	}
	if first.Path == "[vdso]" { // debuggers read its section headers, which come last
		h.used = max(h.used, first.Start+arch.Word(data[24+2*size:])+half(34+3*size)*half(36+3*size))
		h.pageEnd = first.End
	}
	return h, h.start != 0
}

// publishCFI lets the program's own unwinder find the stub's CFI, so that a thread which is cancelled
// there runs its destructors. The sorted table has no room for another entry, so the stub takes the last.
// In glibc that is a small helper's, and matters only to a backtrace from a signal that interrupts it.
func (h *host) publishCFI(memory Memory, code *stub.Code, base uint64) {
	const usualEncodings, entriesAt, entrySize = "\x01\x1b\x03\x3b", 12, 8
	header, err := memory.read(h.cfiTable, entriesAt)
	if err != nil || string(header[:4]) != usualEncodings {
		return
	}
	count := uint64(binary.LittleEndian.Uint32(header[8:]))
	entry := binary.LittleEndian.AppendUint32(nil, uint32(base-h.cfiTable))
	entry = binary.LittleEndian.AppendUint32(entry, uint32(base+code.FDE-h.cfiTable))
	// Older unwinders look only at addresses that a program header covers.
	if count > 0 && memory.poke(h.sizeAt, binary.LittleEndian.AppendUint32(nil, uint32(h.pageEnd-h.start))) == nil {
		_ = memory.poke(h.cfiTable+entriesAt+(count-1)*entrySize, entry)
	}
}
