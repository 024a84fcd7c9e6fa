package debuginfo

import (
	"debug/dwarf"
	"path"
	"sort"
)

const maxFiles, maxPath = 1 << 20, 4096

// A lineTable is a unit's files and lines. Rows are kept only for the sequences that have been asked about.
type lineTable struct {
	program     lineProgram
	directories []Value
	files       []sourceFile
	compDir     string
	sequences   spans[*sequence]
}

type sourceFile struct {
	name      Value
	directory uint64
	path      string // once it has been worked out
}

// A sequence is the rows of some contiguous code.
type sequence struct {
	start uint64 // in the program
	rows  []Row
}

func (u *Unit) lineTable() *lineTable {
	u = u.linked()
	if u.lines == nil {
		u.lines = &lineTable{}
		if offset, ok := u.Root().Own(dwarf.AttrStmtList).Number(); ok && !u.lines.parse(u, offset) {
			u.damaged("the line table")
		}
	}
	return u.lines
}

func (t *lineTable) parse(u *Unit, offset uint64) bool {
	d, p := u.file.owner, &t.program
	c := cursorAt(u.file.line, offset, maxUnitHeader)
	end, offsetSize := c.length()
	if c.failed || end > u.file.line.Size() || !d.spend(rowCost*(end-offset)) {
		return false
	}
	c.data = u.file.line.Prefix(end)
	c.limit(end)
	with := format{version: c.fixed(2), addressSize: u.addressSize, offsetSize: offsetSize}
	if with.version >= 5 {
		c.bytes(2) // the sizes of an address and of a segment
	}
	headerSize := c.fixed(offsetSize)
	start := c.at + headerSize
	p.parseHeader(&c, with.version)
	t.compDir = u.Root().Own(dwarf.AttrCompDir).Text()
	if with.version >= 5 {
		for _, directory := range readFiles(&c, u, with) {
			t.directories = append(t.directories, directory.name)
		}
		t.files = readFiles(&c, u, with)
	} else {
		t.readOldFiles(&c)
		d.spend(fileCost * uint64(len(t.directories)+len(t.files)))
	}
	if c.failed || with.version < 2 || with.version > 5 || p.lineRange == 0 || start < c.at || start > end {
		t.files = nil
		return false
	}
	p.code = c.data[start:]
	for c := (cursor{data: p.code}); c.more(); {
		s := &sequence{start: c.at}
		low, high := p.run(&c, nil)
		if c.failed {
			return false
		}
		if d.isLive(low, high) {
			t.sequences.add(low, high, s)
		}
	}
	return true
}

// readFiles reads DWARF 5's list of directories or of files.
func readFiles(c *cursor, u *Unit, with format) []sourceFile {
	const contentPath, contentDirectory = 1, 2
	columns := make([][2]uint64, c.byte())
	for i := range columns {
		columns[i] = [2]uint64{c.unsigned(), c.unsigned()}
	}
	count := c.unsigned()
	if count > min(maxFiles, uint64(len(c.data))-c.at) || !u.file.owner.spend(fileCost*count) {
		c.fail()
		return nil
	}
	files := make([]sourceFile, 0, count)
	for ; count > 0 && !c.failed; count-- {
		var f sourceFile
		start := c.at
		for _, column := range columns {
			v := with.read(c, form(column[1]))
			v.unit = u
			switch column[0] {
			case contentPath:
				f.name = v
			case contentDirectory:
				f.directory = v.number
			}
		}
		files = append(files, f)
		if c.at == start {
			c.fail()
		}
	}
	return files
}

// readOldFiles reads the lists of DWARF 4, which count from 1.
func (t *lineTable) readOldFiles(c *cursor) {
	t.directories, t.files = []Value{{}}, []sourceFile{{}}
	for name := c.string(); len(name) > 0 && len(t.directories) < maxFiles; name = c.string() {
		t.directories = append(t.directories, Value{form: formString, data: name})
	}
	for name := c.string(); len(name) > 0 && len(t.files) < maxFiles; name = c.string() {
		t.files = append(t.files, sourceFile{name: Value{form: formString, data: name}, directory: c.unsigned()})
		c.unsigned() // its time
		c.unsigned() // its size
	}
}

// path returns the path of a file, or "".
func (t *lineTable) path(index uint64) string {
	if index >= uint64(len(t.files)) {
		return ""
	}
	f := &t.files[index]
	if f.path != "" {
		return f.path
	}
	name := f.name.Text()
	if name == "" {
		return ""
	}
	var directory string
	if f.directory < uint64(len(t.directories)) {
		directory = t.directories[f.directory].Text()
	}
	switch {
	case path.IsAbs(name):
		f.path = path.Clean(name)
	case path.IsAbs(directory), f.directory == 0 && directory != "": // directory 0 is the compilation's own
		f.path = path.Join(directory, name)
	default:
		f.path = path.Join(t.compDir, directory, name)
	}
	if len(f.path) > maxPath {
		f.path = "..." + f.path[len(f.path)-maxPath:]
	}
	return f.path
}

func (t *lineTable) rowsAround(vaddr uint64) []Row {
	s, ok := t.sequences.find(vaddr)
	if !ok {
		return nil
	}
	if s.rows == nil {
		t.program.run(&cursor{data: t.program.code, at: s.start}, &s.rows)
	}
	return s.rows
}

// rowAt returns the last row at or before vaddr, or else the zero Row.
func (t *lineTable) rowAt(vaddr uint64) Row {
	rows := t.rowsAround(vaddr)
	if after := sort.Search(len(rows), func(i int) bool { return rows[i].Address > vaddr }); after > 0 {
		return rows[after-1]
	}
	return Row{}
}

// Rows returns the rows from low up to high, which are in contiguous code.
func (u *Unit) Rows(low, high uint64) []Row {
	rows := u.lineTable().rowsAround(low)
	rows = rows[sort.Search(len(rows), func(i int) bool { return rows[i].Address >= low }):]
	return rows[:sort.Search(len(rows), func(i int) bool { return rows[i].Address >= high })]
}
