package core

import (
	"bytes"
	"debug/elf"
	"errors"
	"path/filepath"

	"github.com/fpstack/fpstack/vmem"
)

const (
	maxLibraries = 4096
	maxCompared  = 64 << 10 // bytes of each segment that are checked against the core
)

// A module is a program or library on disk, and where the process had it.
type module struct {
	*header
	file string
	bias uint64
}

// deduceFiles works out the mapped files of a core that does not list them:
// qemu-user never does, nor the kernel when the list is too long. The auxiliary
// vector places the executable, whose dynamic section leads to the link map.
func (f *File) deduceFiles(options Options) {
	f.Exe = text(f.Bytes(f.aux(atExecName)))
	file := f.locate(f.Exe, options)
	if options.Exe != "" {
		f.Exe, _ = filepath.Abs(options.Exe) // it fails only without a working directory
	} else if !filepath.IsAbs(f.Exe) {
		f.warn("the core does not list its mapped files, so nothing has a name; give the program with --exe")
		return
	}
	exe, err := f.openModule(file)
	if err == nil {
		exe.bias = f.Entry - exe.entry
		if err = f.checkExecutable(exe); err == nil {
			err = f.addModule(exe, f.Exe)
		}
	}
	if err != nil {
		f.warn("%s is not used for names: %v; give the right program with --exe", file, err)
		return
	}
	f.addLibraries(exe, options)
}

var errMismatch = errors.New("it does not match the core")

func (f *File) openModule(file string) (*module, error) {
	start, err := readPart(file, 0, headerSize)
	if err != nil {
		return nil, err
	}
	head := f.moduleHeader(start)
	if head == nil {
		return nil, errors.New("it is not an ELF file for " + f.Arch.Name)
	}
	return &module{header: head, file: file}, nil
}

func (f *File) checkExecutable(exe *module) error {
	first := exe.find(elf.PT_LOAD)
	if exe.bias+first.Vaddr-first.Off+exe.table != f.aux(atProgramHeaders) || uint64(len(exe.programs)) != f.aux(atProgramCount) {
		return errMismatch
	}
	return nil
}

// addLibraries follows r_debug's list of link_map entries: l_addr, l_name, l_ld, l_next.
func (f *File) addLibraries(exe *module, options Options) {
	dynamic, interpreter := exe.find(elf.PT_DYNAMIC), exe.find(elf.PT_INTERP)
	if dynamic == nil || interpreter == nil {
		return
	}
	debug := f.lookup(f.Bytes(exe.bias+dynamic.Vaddr), uint64(elf.DT_DEBUG))
	entry := f.field(debug, 1)
	if entry == 0 {
		f.warn("the core has no list of libraries, so only the program's own code has names")
	}
	seen := map[uint64]bool{0: true}
	for ; !seen[entry] && len(seen) <= maxLibraries; entry = f.field(entry, 3) {
		seen[entry] = true
		bias, name, libraryDynamic := f.field(entry, 0), f.field(entry, 1), f.field(entry, 2)
		path := text(f.Bytes(name))
		if name == exe.bias+interpreter.Vaddr {
			// The loader's name is in the executable's first pages, which the core may leave out.
			raw, _ := readPart(exe.file, interpreter.Off, headerSize)
			path = text(raw)
		}
		if libraryDynamic == exe.bias+dynamic.Vaddr || filepath.Base(path) == path || path == "" {
			continue // the executable, or the vDSO
		}
		if err := f.addLibrary(f.locate(path, options), path, bias, libraryDynamic); err != nil {
			f.warn("%s is not used for names: %v; give the process's root directory with --sysroot", path, err)
		}
	}
}

func (f *File) addLibrary(file, path string, bias, dynamic uint64) error {
	library, err := f.openModule(file)
	if err != nil {
		return err
	}
	library.bias = bias
	if p := library.find(elf.PT_DYNAMIC); p == nil || bias+p.Vaddr != dynamic {
		return errMismatch
	}
	return f.addModule(library, path)
}

// field returns a word of the structure at addr, or 0.
func (f *File) field(addr uint64, index int) uint64 {
	if data := f.Bytes(addr + uint64(index*f.Arch.WordSize)); addr != 0 && len(data) >= f.Arch.WordSize {
		return f.Arch.Word(data)
	}
	return 0
}

// addModule adds the mappings that a loader makes of a module, if the core agrees with it.
func (f *File) addModule(m *module, path string) error {
	page := max(f.aux(atPageSize), 1)
	var mappings []vmem.Mapping
	for _, p := range m.programs {
		if !f.agrees(m, p) {
			return errMismatch
		}
		if start := m.bias + p.Vaddr; p.Type == elf.PT_LOAD && p.Filesz > 0 {
			mappings = append(mappings, vmem.Mapping{
				Start: start - start%page, End: (start + p.Filesz + page - 1) / page * page,
				Offset: p.Off - start%page, Perm: permissions(p.Flags), Path: path,
			})
		}
	}
	for _, mapping := range mappings {
		f.noteConstant(mapping)
	}
	f.files = append(f.files, mappings...)
	return nil
}

// agrees compares one segment of a module with whatever the core holds of it.
// The build ID alone will not do, since qemu leaves out a first page that is executable.
func (f *File) agrees(m *module, p elf.ProgHeader) bool {
	start := m.bias + p.Vaddr
	held := slice(f.Bytes(start), 0, min(p.Filesz, maxCompared))
	switch {
	case p.Type == elf.PT_LOAD && p.Memsz > 0 && (f.segmentAt(start) == nil || f.segmentAt(start+p.Memsz-1) == nil):
		return false
	case p.Type == elf.PT_LOAD && p.Flags&elf.PF_W == 0:
		disk, _ := readPart(m.file, p.Off, uint64(len(held)))
		return bytes.Equal(held, disk)
	case p.Type == elf.PT_DYNAMIC && held != nil:
		disk, _ := readPart(m.file, p.Off, uint64(len(held)))
		// The loader relocates some entries in place, but never these.
		for _, tag := range [...]elf.DynTag{elf.DT_INIT, elf.DT_FINI, elf.DT_INIT_ARRAY, elf.DT_STRSZ, elf.DT_RELASZ, elf.DT_PLTRELSZ} {
			if f.lookup(held, uint64(tag)) != f.lookup(disk, uint64(tag)) {
				return false
			}
		}
	}
	return true
}
