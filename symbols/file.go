package symbols

import (
	"errors"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/rootfs"
)

// maxHeld is half the kernel's usual limit on mappings, at which Go's own next one would end the program.
const maxHeld = 1 << 15

// A file is a mapped ELF file.
type file struct {
	*elfview.File
	buildID string
	mapped  *rootfs.File
}

func (c *Cache) openELF(at location) (*file, error) {
	if len(c.held) >= maxHeld {
		return nil, errors.New("too many files are in use")
	}
	mapped, err := at.tree.Map(at.path)
	if err != nil {
		return nil, err
	}
	f := &file{mapped: mapped}
	if fault := elfview.Guard(func() {
		f.File, err = elfview.Parse(mapped.Data)
		if err == nil {
			f.Mapped, f.buildID = true, f.BuildID()
		}
	}); fault != nil || err != nil {
		return nil, errors.Join(err, fault, mapped.Close())
	}
	return f, nil
}

func (f *file) Close() error { return errors.Join(f.File.Close(), f.mapped.Close()) }
