package symbols

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/fpstack/fpstack/vmem"
)

// openFile takes the first candidate that is the mapped file, or else what memory holds of it.
func (s *Space) openFile(from *source) *Module {
	m := &from.first
	home, candidates := s.candidates(m)
	problem := "was not found"
	for _, at := range candidates {
		chosen := at.path == s.cache.options.Exe
		f, err := s.cache.openELF(at)
		if err != nil {
			if chosen {
				s.warnings.add("%s is not used: %v", at.path, err)
			} else if !errors.Is(err, fs.ErrNotExist) && !s.throughProc(at) {
				problem = fmt.Sprintf("cannot be read (%v)", err)
			}
			continue
		}
		if err := s.verify(f, from); err != nil {
			_ = f.Close()
			if chosen {
				s.warnings.add("%s is not used: it is not the executable that was running (%v)", at.path, err)
			} else {
				problem = fmt.Sprintf("is not the file that was mapped (%v)", err)
			}
			continue
		}
		if s.throughProc(at) {
			at = home
			if m.Deleted {
				s.warnings.add("%s %s; the original was read through /proc", m.Path, whyGone(m))
			}
		}
		return s.cache.adopt(f, at)
	}
	if m.Deleted {
		problem = whyGone(m)
	}
	loaded, err := s.inMemory(from)
	switch {
	case err == nil && s.target.Proc != "":
		s.warnings.add("%s %s; its unwind tables and dynamic symbols come from memory", m.Path, problem)
	case err == nil || (from.executable && s.target.Proc == ""):
		s.warnings.add("%s %s; give the right file with --exe or --sysroot", m.Path, problem)
	}
	if err != nil {
		return nil
	}
	return s.cache.newModule(loaded, loaded.BuildID(), home)
}

func whyGone(m *vmem.Mapping) string {
	if strings.HasPrefix(m.Path, "/memfd:") {
		return "is a memfd"
	}
	return "was deleted or replaced after it was loaded"
}

func (s *Space) throughProc(at location) bool {
	return s.target.Proc != "" && at.tree == nil && strings.HasPrefix(at.path, s.target.Proc+"/")
}

// candidates lists where a mapped file may be. Home is where the target would look.
func (s *Space) candidates(m *vmem.Mapping) (home location, all []location) {
	ours, options, proc := &root{}, &s.cache.options, s.target.Proc
	isExe := m.Path == s.exePath
	if isExe && options.Exe != "" {
		all = append(all, location{ours, options.Exe})
	}
	home = location{s.cache.sysroot(), m.Path}
	if proc == "" {
		all = append(all, home)
		if home.tree != nil { // under qemu-user, only some of the files are in the sysroot
			all = append(all, location{ours, m.Path})
		}
		return home, all
	}
	if home.tree != nil {
		all = append(all, home)
	}
	if s.root != nil {
		home.root = s.root
		if inner, ok := strings.CutPrefix(m.Path, s.root.outer+"/"); ok {
			home.path = "/" + inner
		}
	}
	if isExe {
		all = append(all, location{ours, proc + "/exe"})
	}
	all = append(all, home)
	if home.tree != nil { // it may have been loaded before a chroot
		all = append(all, location{ours, m.Path})
	}
	// Only a privileged user can open this one.
	return home, append(all, location{ours, fmt.Sprintf("%s/map_files/%x-%x", proc, m.Start, m.End)})
}

// verify returns how a file differs from the one that is mapped.
func (s *Space) verify(f *file, from *source) error {
	m := &from.first
	if m.Inode != 0 && f.mapped.Dev == m.Dev && f.mapped.Inode == m.Inode {
		return nil
	}
	loaded, err := s.inMemory(from)
	if err == nil {
		if id := loaded.BuildID(); id != "" || f.buildID != "" {
			if id != f.buildID && (id != "" || !loaded.SameHeaders(f.File)) {
				return fmt.Errorf("its build ID is %s, not %s", cmp.Or(f.buildID, "none"), cmp.Or(id, "none"))
			} else if id != "" {
				return nil
			}
		}
		if !loaded.SameHeaders(f.File) {
			return errors.New("its headers differ")
		}
	}
	switch {
	case m.Inode != 0 && !f.mapped.ListedAs(m.Dev, m.Inode):
		return errors.New("it is another file, and there is no build ID to compare")
	case m.Inode == 0 && err != nil:
		s.warnings.add("%s was checked only by its layout, since the core lacks its first page", m.Path)
	case m.Inode == 0:
		s.warnings.add("%s has no build ID in the core, so only its headers were checked", m.Path)
	}
	return nil
}
