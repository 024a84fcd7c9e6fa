package golang

import (
	"bytes"
	"iter"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
)

// Symbols yields a file's symbols and, if it is a stripped Go program, the functions
// that its runtime's table lists, less the compiler's wrappers.
func Symbols(file *symbols.Module, arch *regs.Arch) iter.Seq[symbols.Symbol] {
	return func(yield func(symbols.Symbol) bool) {
		for symbol := range file.Symbols() {
			if !yield(symbol) {
				return
			}
		}
		// A file that is cut short just gives fewer.
		_ = elfview.Guard(func() {
			if found := strippedModule(file, arch); found != nil {
				found.functions(yield)
			}
		})
	}
}

// unloaded is the memory that a file would give a process.
type unloaded struct{ file *symbols.Module }

func (u unloaded) ReadAt(data []byte, addr int64) (int, error) {
	return bytes.NewReader(u.file.Bytes(uint64(addr))).ReadAt(data, 0)
}

// strippedModule reads the module data as it is in the file, or returns nil.
func strippedModule(file *symbols.Module, arch *regs.Arch) *module {
	has := func(section string) bool {
		data, _ := file.Section(section)
		return len(data) > 0
	}
	if !has(".go.buildinfo") || !has(".text") || !has(".noptrdata") || has(".symtab") {
		return nil
	}
	m := goFile{arch: arch, memory: remote.New(unloaded{file}, arch), image: &symbols.Image{Module: file}, file: file.Bytes}
	minor := minorVersion(buildVersion(buildInfo(nil, m.image)))
	if minor < oldestMinor || minor > newestMinor {
		return nil
	}
	found, _ := m.findModule(minor)
	return found
}

func (m *module) functions(yield func(symbols.Symbol) bool) {
	for i := range m.table.count {
		f := function{m.table, m.table.entry(i), m.table.entry(i + 1), m.table.record(i)}
		if !f.isGo() || f.record[funcID] == m.wrapperID || f.end <= f.start {
			continue
		}
		if !yield(symbols.Symbol{Name: f.name(), Addr: m.text.lo + f.start, Size: f.end - f.start, Kind: symbols.Function}) {
			return
		}
	}
}
