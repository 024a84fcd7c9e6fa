// Package perfmap names generated code from the file /tmp/perf-PID.map, which
// many JIT compilers write on request. Each line is "START SIZE NAME", in
// hexadecimal. Memory is reused, so of two lines for one address the later holds.
// Most compilers append to the file; a JVM writes it anew each time it is asked.
package perfmap

import (
	"maps"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/vmem"
)

// maxUnnamed bounds the addresses that a late line may still name.
const maxUnnamed = 1 << 16

type runtime struct {
	lang.Base
	process *lang.Process
	file    *file // opened when the first frame in generated code is seen
	lookups lang.Cache[uint64, lookup]
	unnamed map[uint64]*lang.Site
	sites   lang.Cache[string, *lang.Site]
	version int // of the file, as lookups knows it

	searching lang.Allowance
}

// A lookup is what the map said of an address.
type lookup struct {
	site     *lang.Site
	searched int // entries; only later ones can change the answer
}

// Detect implements [lang.Detector]. A map may appear at any time, so every
// process has this runtime; it does nothing until a frame is in generated code.
func Detect(p *lang.Process) lang.Runtime {
	return &runtime{process: p, searching: lang.Allowance{Warn: p.Warn}}
}

// Frames implements [lang.Runtime]. A runtime that knows the code better overrules it.
func (r *runtime) Frames(t *lang.Thread) {
	fresh := false
	for i := range t.Frames {
		frame := &t.Frames[i]
		if frame.Site != nil || frame.Plumbing || frame.Image != nil {
			continue
		}
		if !isCode(r.process, frame.Address()) {
			continue
		}
		if !fresh {
			r.refresh()
			fresh = true
		}
		frame.Site = r.siteAt(frame.Address())
	}
}

func isCode(p *lang.Process, addr uint64) bool {
	m := p.Space.Map().Find(addr)
	return m != nil && m.Perm&vmem.Exec != 0
}

// refresh catches up with the file.
func (r *runtime) refresh() {
	if r.file == nil {
		r.file = locate(r.process)
	}
	if err := r.file.refresh(); err != nil {
		r.process.Warn("generated code is not named from " + r.file.path + ": " + err.Error())
	}
	if r.file.version != r.version {
		r.version, r.lookups = r.file.version, nil
	}
}

func (r *runtime) siteAt(addr uint64) *lang.Site {
	p := r.lookups[addr]
	name, ok := r.search(addr, p.searched)
	if !ok {
		return r.named("")
	}
	if name != "" {
		p.site = r.named(name)
	} else if p.site == nil {
		p.site = r.unnamedAt(addr)
	}
	r.lookups.Put(addr, lookup{p.site, len(r.file.entries)})
	return p.site
}

// search returns the last name for addr from the entry at first on, or "". It reports false if it had to give up.
func (r *runtime) search(addr uint64, first int) (name string, ok bool) {
	const entriesPerByte = 4 // as quick to pass over
	f := r.file
	for end := len(f.entries); end > first && name == ""; {
		block := (end - 1) / blockSize
		start := max(block*blockSize, first)
		if block == len(f.extents) || f.extents[block].low <= addr && addr < f.extents[block].high {
			if !r.searching.Afford(int64((end - start) / entriesPerByte)) {
				return "", false
			}
			name = f.entries[start:end].latest(addr)
		}
		end = start
	}
	return name, true
}

// unnamedAt returns the site for an address that has no line yet.
func (r *runtime) unnamedAt(addr uint64) *lang.Site {
	if len(r.unnamed) == maxUnnamed && r.unnamed[addr] == nil {
		return r.named("")
	}
	if r.unnamed == nil {
		r.unnamed = map[uint64]*lang.Site{}
	}
	if r.unnamed[addr] == nil {
		r.unnamed[addr] = newSite("")
	}
	return r.unnamed[addr]
}

// Finish implements [lang.Runtime]. A compiler may write a line long after the code
// first ran, or all of them as it exits; of several for one address, that was the first.
func (r *runtime) Finish() {
	if len(r.unnamed) == 0 {
		return
	}
	r.refresh()
	addresses := slices.Sorted(maps.Keys(r.unnamed))
	for _, e := range r.file.entries {
		from, _ := slices.BinarySearch(addresses, e.start)
		to, _ := slices.BinarySearch(addresses, e.start+e.size)
		for _, addr := range addresses[from:to] {
			r.unnamed[addr].Calls[0].Function = strings.Clone(e.name)
		}
		addresses = slices.Delete(addresses, from, to)
	}
}

// named returns the one site for a name, however often its code was compiled.
func (r *runtime) named(name string) *lang.Site {
	site := r.sites[name]
	if site == nil {
		name = strings.Clone(name) // or it would keep the whole text alive
		site = r.sites.Put(name, newSite(name))
	}
	return site
}

func newSite(name string) *lang.Site {
	return &lang.Site{Calls: []stack.Frame{{Function: name, Lang: stack.JIT}}}
}
