package symbols

import (
	"slices"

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
		from.executable = from.executable || m.Perm&vmem.Exec != 0 || s.followsCopiedCode(i)
	}
}

// followsCopiedCode reports whether a mapping may be the segment after a module's code, where a copy has replaced that.
func (s *Space) followsCopiedCode(i int) bool {
	if i == 0 {
		return false
	}
	m, before := &s.mappings[i], &s.mappings[i-1]
	return m.Perm&vmem.Shared == 0 && before.End == m.Start && mayBeCopiedCode(before)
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
	if from.opened || (!from.executable && s.target.Proc != "" && from.first.Path != s.exePath) {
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
		s.cache.modules[key] = s.cache.newModule(f, key.buildID, location{&root{}, vdso})
	}
	return s.cache.modules[key]
}
