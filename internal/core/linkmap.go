package core

import (
	"debug/elf"
	"path/filepath"

	"github.com/fpstack/fpstack/vmem"
)

const maxLibraries = 4096

// deduceFiles works out the mapped files of a core that does not list them:
// qemu-user never does, nor the kernel when the list is too long. The auxiliary
// vector places the executable, whose dynamic section leads to the link map.
func (f *File) deduceFiles(options Options) {
	f.Exe = text(f.Bytes(f.aux(atExecName)))
	if options.Exe != "" {
		f.Exe, _ = filepath.Abs(options.Exe) // it fails only without a working directory
	} else if !filepath.IsAbs(f.Exe) {
		f.warn("the core does not list its mapped files, so nothing has a name; give the program with --exe")
		return
	}
	exe, err := f.openModule(f.Exe, options)
	if err == nil {
		defer exe.Close()
		exe.bias = f.Entry - exe.Entry
		err = f.checkExecutable(exe)
		if err == nil {
			err = f.addModule(exe, f.Exe)
		}
	}
	if err != nil {
		f.reject(f.Exe, options, err)
		return
	}
	f.addLibraries(exe, options)
}

func (f *File) checkExecutable(exe *module) error {
	first := exe.Segment(elf.PT_LOAD)
	if exe.bias+first.Vaddr-first.Offset+exe.ProgramsOffset != f.aux(atProgramHeaders) || uint64(len(exe.Programs)) != f.aux(atProgramCount) {
		return errMismatch
	}
	return nil
}

// addLibraries follows r_debug's list of link_map entries: l_addr, l_name, l_ld, l_next.
func (f *File) addLibraries(exe *module, options Options) {
	dynamic, interpreter := exe.Segment(elf.PT_DYNAMIC), exe.Segment(elf.PT_INTERP)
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
			path = text(slice(exe.Data, interpreter.Offset, interpreter.FileSize))
		}
		if libraryDynamic == exe.bias+dynamic.Vaddr || filepath.Base(path) == path || path == "" {
			continue // the executable, or the vDSO
		}
		if err := f.addLibrary(path, options, bias, libraryDynamic); err != nil {
			f.reject(path, options, err)
		}
	}
}

func (f *File) addLibrary(path string, options Options, bias, dynamic uint64) error {
	library, err := f.openModule(path, options)
	if err != nil {
		return err
	}
	defer library.Close()
	library.bias = bias
	if p := library.Segment(elf.PT_DYNAMIC); p == nil || bias+p.Vaddr != dynamic {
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
	if !f.agrees(m) {
		return errMismatch
	}
	page := max(f.aux(atPageSize), 1)
	var mappings []vmem.Mapping
	for _, p := range m.Programs {
		if p.Type != elf.PT_LOAD || p.FileSize == 0 {
			continue
		}
		start := m.bias + p.Vaddr
		if f.segmentAt(start) == nil || f.segmentAt(start+p.MemSize-1) == nil {
			return errMismatch
		}
		mappings = append(mappings, vmem.Mapping{
			Start: start - start%page, End: f.pageEnd(start + p.FileSize),
			Offset: p.Offset - start%page, Perm: permissions(p.Flags), Path: path,
		})
	}
	for _, mapping := range mappings {
		f.noteConstant(mapping)
	}
	f.files = append(f.files, mappings...)
	return nil
}
