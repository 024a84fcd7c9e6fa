package symbols

import (
	"debug/elf"
	"io"
	"os"
	"slices"
	"sort"
	"strings"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// A Target is a process, live or in a core file.
type Target struct {
	Arch   *regs.Arch  // needed for unwinding
	Memory io.ReaderAt // the offset is the address; if nil, a module whose file is gone stays unknown
	Proc   string      // such as "/proc/81"; empty for a core
	// Entry is an address in the executable, such as AT_ENTRY. It tells which
	// file of a core that is; if zero, the lowest one is taken.
	Entry uint64
}

// An Image is a module at its place in an address space.
// It can be named after the process has gone.
type Image struct {
	*Module
	Path       string // as the mappings give it
	Bias       uint64 // an addr minus this is a vaddr
	Start, End uint64 // the addrs that its segments span
}

// A Space is the modules of one address space.
type Space struct {
	cache    *Cache
	target   Target
	root     *root  // nil if out of reach
	exePath  string // as the mappings give it
	mappings vmem.Map
	slots    []slot // one for each mapping
	sources  map[sourceKey]*source
	modules  []*Module // all that were ever opened, for their warnings
	warnings warnings
}

type slot struct {
	image    *Image
	resolved bool
}

// NewSpace returns the Space of a target with these mappings. It opens no module yet.
func (c *Cache) NewSpace(target Target, mappings vmem.Map) *Space {
	s := &Space{cache: c, target: target}
	if dir := c.options.Sysroot; dir != "" && c.rootAt(dir, "") == nil {
		s.warnings.add("the sysroot %s is not a directory that can be opened", dir)
	}
	s.Update(mappings)
	return s
}

// Target returns what NewSpace was given.
func (s *Space) Target() Target { return s.target }

// Map returns the current mappings, which the caller must not change. Nor does Update: it makes a new Map.
func (s *Space) Map() vmem.Map { return s.mappings }

// Update replaces the mappings, and reports whether they or the mapped files have changed.
// A module that is still where it was keeps its *Image.
func (s *Space) Update(mappings vmem.Map) (changed bool) {
	for key, old := range s.sources {
		if s.stale(old) {
			delete(s.sources, key)
			changed = true
		}
	}
	if !changed && slices.Equal(mappings, s.mappings) {
		return false
	}
	s.mappings, s.slots = slices.Clone(mappings), make([]slot, len(mappings))
	s.groupSources()
	s.findRootAndExe()
	return true
}

func (s *Space) findRootAndExe() {
	if proc := s.target.Proc; proc != "" {
		// A process that has just exited keeps what we knew of it.
		if top := s.cache.rootAt(proc+"/root", proc); top != nil {
			s.root = top
		}
		if path, err := os.Readlink(proc + "/exe"); err == nil {
			s.exePath = strings.TrimSuffix(path, " (deleted)")
		}
		return
	}
	// If the code at the entry point has been copied, the file's next segment follows it.
	if i := slices.IndexFunc(s.mappings, func(m vmem.Mapping) bool { return isFile(&m) && m.End > s.target.Entry }); i >= 0 {
		s.exePath = s.mappings[i].Path
	}
}

// Main returns the executable, or nil.
func (s *Space) Main() *Image {
	for i := range s.mappings {
		// Its first page may have been replaced with its code; its data stays.
		if m := &s.mappings[i]; m.Path != "" && m.Path == s.exePath && (m.Offset == 0 || m.Perm&vmem.Write != 0) {
			if image := s.imageOf(i); image != nil {
				return image
			}
		}
	}
	return nil
}

// Find returns the image whose code or data holds addr, or nil. It opens the module on first use.
func (s *Space) Find(addr uint64) *Image {
	i := sort.Search(len(s.mappings), func(i int) bool { return s.mappings[i].End > addr })
	if i == len(s.mappings) || s.mappings[i].Start > addr {
		return nil
	}
	m := &s.mappings[i]
	if isFile(m) && !mayBeCopiedCode(m) {
		return s.imageOf(i)
	}
	// A module's .bss is anonymous, and so is code that the program has copied to huge pages.
	if image := s.neighbour(i, -1); s.spans(image, addr) {
		return image
	}
	if mayBeCopiedCode(m) {
		for _, image := range [...]*Image{s.Main(), s.neighbour(i, +1)} {
			if s.spans(image, addr) {
				return image
			}
		}
	}
	if isFile(m) {
		return s.imageOf(i)
	}
	return nil
}

// mayBeCopiedCode allows for huge pages, which show as a file that has been deleted.
func mayBeCopiedCode(m *vmem.Mapping) bool { return m.Perm&vmem.Exec != 0 && (!isFile(m) || m.Deleted) }

// neighbour returns the nearest image before (step -1) or after (+1) a mapping, with no gap between them; or nil.
func (s *Space) neighbour(i, step int) *Image {
	const maxPieces = 8
	for range maxPieces {
		lower := min(i, i+step)
		if lower < 0 || lower+1 == len(s.mappings) || s.mappings[lower].End != s.mappings[lower+1].Start {
			break
		}
		i += step
		if m := &s.mappings[i]; isFile(m) {
			if image := s.imageOf(i); image != nil || !m.Deleted {
				return image
			}
		}
	}
	return nil
}

// spans reports whether one of an image's segments belongs at addr, and the image was loaded whole.
// A piece of a file does not count: V8 maps its builtins a second time, among generated code.
func (s *Space) spans(image *Image, addr uint64) bool {
	if image == nil || !image.loads(addr-image.Bias) {
		return false
	}
	loads := image.elf.Loads
	for _, load := range [...]elfview.Segment{loads[0], loads[len(loads)-1]} {
		if m := s.mappings.Find(image.Bias + load.Vaddr); m != nil && m.Path == image.Path {
			return true
		}
	}
	return false
}

// Warnings tells of files that are missing, replaced or damaged, among the modules used so far.
func (s *Space) Warnings() []string {
	all := slices.Clone(s.warnings)
	for _, m := range s.modules {
		all = append(all, m.warnings...)
	}
	return all
}

func (s *Space) imageOf(i int) *Image {
	if !s.slots[i].resolved {
		s.slots[i].resolved = true // first, since a core's Memory may call Find
		m := &s.mappings[i]
		if from := s.sources[keyOfSource(m)]; s.open(from) != nil {
			s.slots[i].image = s.locate(from, m)
		}
	}
	return s.slots[i].image
}

// locate works out which segment a mapping holds, and so the bias. The offset
// alone does not tell: lld puts several segments in one page of the file.
func (s *Space) locate(from *source, m *vmem.Mapping) *Image {
	loads := from.module.elf.Loads
	image, best := Image{Module: from.module, Path: m.Path, Start: ^uint64(0)}, 0
	for _, load := range loads {
		if load.Offset >= m.Offset+(m.End-m.Start) || m.Offset >= load.Offset+load.FileSize {
			continue
		}
		bias := m.Start - m.Offset + load.Offset - load.Vaddr
		score := 1
		for _, other := range loads {
			addr := bias + other.Vaddr
			if at := s.mappings.Find(addr); at != nil && keyOfSource(at) == keyOfSource(m) && at.Offset+(addr-at.Start) == other.Offset {
				score += 2
				if (at.Perm&vmem.Exec != 0) == (other.Flags&elf.PF_X != 0) {
					score++
				}
			}
		}
		if score > best {
			image.Bias, best = bias, score
		}
	}
	if best == 0 {
		return nil
	}
	if from.images[image.Bias] == nil {
		const pageMask = 4095
		for _, load := range loads {
			image.Start = min(image.Start, (image.Bias+load.Vaddr)&^pageMask)
			image.End = max(image.End, (image.Bias+load.Vaddr+load.MemSize+pageMask)&^pageMask)
		}
		from.images[image.Bias] = &image
	}
	return from.images[image.Bias]
}
