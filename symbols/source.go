package symbols

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/vmem"
)

const vdso = "[vdso]"

// A source is a file that is mapped in a Space, perhaps in many pieces.
type source struct {
	first      vmem.Mapping // the one that holds the ELF header, if any does
	executable bool
	opened     bool
	module     *Module
	images     map[uint64]*Image // by bias
}

type sourceKey struct {
	path       string
	dev, inode uint64
}

func keyOfSource(m *vmem.Mapping) sourceKey { return sourceKey{m.Path, m.Dev, m.Inode} }

func isFile(m *vmem.Mapping) bool { return m.Path != "" && (m.Path[0] != '[' || m.Path == vdso) }

// groupSources sorts the mappings by file, and keeps the modules of files that are still mapped.
func (s *Space) groupSources() {
	old := s.sources
	s.sources = map[sourceKey]*source{}
	for i := range s.mappings {
		m := &s.mappings[i]
		if !isFile(m) {
			continue
		}
		key := keyOfSource(m)
		from := s.sources[key]
		if from == nil {
			from = &source{first: *m}
			// Lazy reads from memory are good only while the file stays in place.
			if was := old[key]; was != nil && was.module != nil && (was.module.elf.Data != nil || s.startsAt(was.first)) {
				from.opened, from.module, from.images = true, was.module, was.images
			}
			s.sources[key] = from
		}
		if from.first.Offset != 0 && m.Offset == 0 {
			from.first = *m
		}
		from.executable = from.executable || m.Perm&vmem.Exec != 0
	}
}

func (s *Space) startsAt(old vmem.Mapping) bool {
	m := s.mappings.Find(old.Start)
	return m != nil && m.Start == old.Start && m.Offset == 0 && keyOfSource(m) == keyOfSource(&old)
}

// stale reports whether another file has taken a source's path and inode, which the mappings do not show.
func (s *Space) stale(from *source) bool {
	switch m := from.module; {
	case m == nil:
		return false
	case m.elf.Data != nil:
		return !m.intact()
	default:
		loaded, err := s.inMemory(from)
		return err == nil && (loaded.BuildID() != m.buildID || !loaded.SameHeaders(m.elf))
	}
}

func (s *Space) inMemory(from *source) (*elfview.File, error) {
	if from.first.Offset != 0 || s.target.Memory == nil {
		return nil, elfview.ErrNotELF
	}
	return elfview.FromMemory(s.target.Memory, from.first.Start)
}

// open returns the module of a source, or nil.
func (s *Space) open(from *source) *Module {
	// A live file with no code is data or a device, and is left alone.
	if from.opened || (!from.executable && s.target.Proc != "") {
		return from.module
	}
	from.opened, from.images = true, map[uint64]*Image{}
	if from.first.Path == vdso {
		from.module = s.openVDSO(&from.first)
	} else {
		from.module = s.openFile(from)
	}
	if from.module != nil && !slices.Contains(s.modules, from.module) {
		s.modules = append(s.modules, from.module)
	}
	return from.module
}

// openVDSO copies the vDSO, which is mapped whole, with its section headers.
func (s *Space) openVDSO(m *vmem.Mapping) *Module {
	const maxSize = 1 << 20
	if s.target.Memory == nil {
		return nil
	}
	data := make([]byte, min(m.End-m.Start, maxSize))
	n, _ := s.target.Memory.ReadAt(data, int64(m.Start))
	f, err := elfview.Parse(data[:max(n, 0)])
	if err != nil {
		return nil
	}
	key := moduleKey{buildID: f.BuildID(), size: n}
	if key.buildID == "" || s.cache.modules[key] == nil {
		s.cache.modules[key] = s.cache.newModule(f, key.buildID, place{&root{}, vdso})
	}
	return s.cache.modules[key]
}

// openFile takes the first candidate that is the mapped file, or else what memory holds of it.
func (s *Space) openFile(from *source) *Module {
	m := &from.first
	home, candidates := s.candidates(m)
	problem := "was not found"
	for _, at := range candidates {
		chosen := at.path == s.cache.options.Exe
		f, err := openELF(at.tree, at.path)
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
			if at = home; m.Deleted {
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

func (s *Space) throughProc(at place) bool {
	return s.target.Proc != "" && at.tree == nil && strings.HasPrefix(at.path, s.target.Proc+"/")
}

// candidates lists where a mapped file may be. Home is where the target would look.
func (s *Space) candidates(m *vmem.Mapping) (home place, all []place) {
	ours, options, proc := &root{}, &s.cache.options, s.target.Proc
	isExe := m.Path == s.exePath
	if isExe && options.Exe != "" {
		all = append(all, place{ours, options.Exe})
	}
	home = place{s.cache.sysroot(), m.Path}
	if proc == "" {
		if all = append(all, home); home.tree != nil { // under qemu-user, only some of the files are in the sysroot
			all = append(all, place{ours, m.Path})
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
		all = append(all, place{ours, proc + "/exe"})
	}
	all = append(all, home)
	if home.tree != nil { // it may have been loaded before a chroot
		all = append(all, place{ours, m.Path})
	}
	// Only a privileged user can open this one.
	return home, append(all, place{ours, fmt.Sprintf("%s/map_files/%x-%x", proc, m.Start, m.End)})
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
				return fmt.Errorf("its build ID is %s, not %s", orNone(f.buildID), orNone(id))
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

func orNone(id string) string {
	if id == "" {
		return "none"
	}
	return id
}
