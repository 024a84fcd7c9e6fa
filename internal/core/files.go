package core

import (
	"bytes"
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/rootfs"
	"github.com/fpstack/fpstack/vmem"
)

const (
	headerSize  = 4096     // how far into a program or library its program headers may reach
	maxCompared = 64 << 10 // bytes of each segment that are checked against the core
)

var (
	errMismatch  = errors.New("it does not match the core")
	errPiped     = errors.New("the core has no build ID for it, and came through a pipe, so nothing shows that it has not been rebuilt since")
	errNewer     = errors.New("it is newer than the core, which has no build ID for it, so it presumably is not the file that was mapped")
	errNotModule = errors.New("it is not a program or library for the core's architecture")
)

// A module is a program or library on disk, and where the process had it.
type module struct {
	*elfview.Header
	*rootfs.File
	bias uint64
}

// openModule opens a file of the process, wherever it is on this machine.
func (f *File) openModule(path string, options Options) (*module, error) {
	if path == f.Exe && options.Exe != "" {
		path, options.Sysroot = options.Exe, ""
	}
	file, err := mapUnder(options.Sysroot, path)
	if err != nil {
		return nil, err
	}
	head := f.moduleHeader(file.Data)
	if head == nil {
		_ = file.Close()
		return nil, errNotModule
	}
	return &module{Header: head, File: file}, nil
}

// mapUnder looks in the sysroot, and for what that lacks in our own root, as qemu-user does.
func mapUnder(sysroot, path string) (*rootfs.File, error) {
	if root, err := rootfs.Open(sysroot); err == nil {
		defer root.Close()
		if file, err := root.Map(path); !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
	}
	var ours *rootfs.Root
	return ours.Map(path)
}

// moduleHeader parses the start of a program or library of the core's architecture; nil if it is none.
func (f *File) moduleHeader(start []byte) *elfview.Header {
	head, err := elfview.ParseHeader(slice(start, 0, headerSize))
	if err != nil || head.Type == elf.ET_CORE || head.Segment(elf.PT_LOAD) == nil {
		return nil
	}
	if arch, _ := head.Arch(); arch != f.Arch {
		return nil
	}
	return head
}

// agrees compares a module with whatever the core holds of it. It stands in
// for the build ID where the core lacks the module's first page.
func (f *File) agrees(m *module) bool {
	for _, p := range m.Programs {
		held := slice(f.Bytes(m.bias+p.Vaddr), 0, min(p.FileSize, maxCompared))
		disk := slice(m.Data, p.Offset, uint64(len(held)))
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_W == 0 && !bytes.Equal(held, disk) {
			return false
		}
		// The loader relocates some entries in place, but never these.
		for _, tag := range [...]elf.DynTag{elf.DT_INIT, elf.DT_FINI, elf.DT_INIT_ARRAY, elf.DT_STRSZ, elf.DT_RELASZ, elf.DT_PLTRELSZ} {
			if p.Type == elf.PT_DYNAMIC && f.lookup(held, uint64(tag)) != f.lookup(disk, uint64(tag)) {
				return false
			}
		}
	}
	return true
}

// pageEnd rounds an address up to the process's pages.
func (f *File) pageEnd(addr uint64) uint64 {
	page := max(f.aux(atPageSize), 1)
	return (addr + page - 1) / page * page
}

// reject tells that a file gives no names, and how to supply the right one.
func (f *File) reject(path string, options Options, why error) {
	fix := "give the process's root directory with --sysroot"
	if path == f.Exe {
		fix = "give the right program with --exe"
		if options.Exe != "" {
			path = options.Exe
		}
	}
	f.warn("%s is not used for names: %v; %s", path, why, fix)
}

// rejectRebuilt drops the modules that may have been modified after the core was written, unless a build ID can vouch for
// them or the user has named them. A rebuild may leave the headers and layout, which are all else that is compared.
func (f *File) rejectRebuilt(options Options) {
	vouched := map[string]bool{}
	for _, m := range f.files {
		if page, err := elfview.Parse(slice(f.Bytes(m.Start), 0, headerSize)); err == nil && page.BuildID() != "" {
			vouched[m.Path] = true
		}
	}
	rebuilt := map[string]bool{}
	for _, m := range f.files {
		named := options.Sysroot != "" || m.Path == f.Exe && options.Exe != ""
		if m.Perm&vmem.Exec == 0 || named || vouched[m.Path] || rebuilt[m.Path] {
			continue
		}
		switch info, err := os.Stat(m.Path); {
		case err != nil:
		case options.piped:
			rebuilt[m.Path] = true
			f.reject(m.Path, options, errPiped)
		case info.ModTime().After(options.written):
			rebuilt[m.Path] = true
			f.reject(m.Path, options, errNewer)
		}
	}
	f.files = slices.DeleteFunc(f.files, func(m vmem.Mapping) bool { return rebuilt[m.Path] })
}
