// Package debuginfo reads DWARF 2 to 5 in place, one unit at a time.
//
// It does what debug/dwarf cannot: it inflates a section only as far as it is
// read, and follows references into split DWARF (.dwo, .dwp) and into the files
// that dwz shares. Damage costs what is damaged, and is reported through
// [Source.Warn]. A read faults if a mapped file has been cut short, so callers
// use [runtime/debug.SetPanicOnFault]. Nothing is safe for concurrent use.
package debuginfo

import (
	"fmt"
	"iter"

	"github.com/fpstack/fpstack/internal/elfview"
)

// A Source is a module's DWARF, with the way to the files that it refers to.
type Source struct {
	File *elfview.File
	// CodeStart is the lowest address of any code. What the linker dropped is left below it.
	CodeStart uint64
	// Supplement finds the file that dwz moved shared entries to, or returns nil.
	Supplement func() *elfview.File
	// Packages yields the files that may be the module's .dwp.
	Packages iter.Seq[*elfview.File]
	// Objects yields the files that may be the .dwo that a unit names.
	Objects func(directory, name string) iter.Seq[*elfview.File]
	Warn    func(string)
}

// Data is the DWARF of one module. A nil Data describes nothing.
type Data struct {
	source Source
	main   *file
	units  unitMap

	shared       *file
	sharedSought bool
	packs        []*pack
	packsSought  bool

	strings     map[stringKey]string
	sourceNames map[Entry]string // by declaration

	budget uint64 // what indexing may still read
	warned map[string]bool
}

// New returns the Data of a source. It reads nothing yet.
func New(source Source) *Data {
	d := &Data{
		source: source, budget: 1 << 20, units: unitMap{isListed: map[uint64]bool{}},
		warned: map[string]bool{}, strings: map[stringKey]string{}, sourceNames: map[Entry]string{},
	}
	d.main = d.newFile(source.File, "", "")
	return d
}

// A Holder is embedded in an exported type, and gives its Data to this module's packages alone.
type Holder struct{ load func() *Data }

// Hold returns a Holder that calls load each time it is asked.
func Hold(load func() *Data) Holder { return Holder{load} }

func (h Holder) held() *Data { return h.load() }

// Of returns the DWARF of a symbols.Module, or nil.
func Of(module interface{ held() *Data }) *Data { return module.held() }

const (
	// workPerByte is how many bytes indexing may read for each byte of the files.
	// Sound DWARF is read about twice, and inflates some 4 times; damaged DWARF
	// can have every unit claim the same huge table.
	workPerByte = 64
	// These stand for what is kept of each thing, which is more than the file spends on it.
	unitCost, rangeCost, rowCost, fileCost = 256, 16, 4, 32
)

// spend reports whether some indexing is within the budget.
func (d *Data) spend(work uint64) bool {
	if work > d.budget {
		d.budget = 0
		d.warnOnce("work", "its DWARF takes far more work than its size explains; the rest is not read")
		return false
	}
	d.budget -= work
	return true
}

// warnOnce reports only the first problem of each kind.
func (d *Data) warnOnce(kind, format string, args ...any) {
	if !d.warned[kind] {
		d.warned[kind] = true
		d.source.Warn(fmt.Sprintf(format, args...))
	}
}

func (d *Data) damaged(in *file, unit uint64, what string) {
	if d.warned["damage"] {
		return
	}
	where := fmt.Sprintf("%s of the unit at %#x", what, unit)
	if err := d.source.File.Damage(); err != nil {
		where = err.Error()
	} else if in.name != "" {
		where += " in " + in.name
	}
	d.warnOnce("damage", "damaged DWARF (%s); some names or lines are missing", where)
}

func (d *Data) supplement() *file {
	if !d.sharedSought {
		d.sharedSought = true
		if found := d.source.Supplement(); found != nil {
			d.shared = d.newFile(found, "the file that dwz shares", "")
		}
	}
	return d.shared
}
