// Package perfmap names generated code from the file /tmp/perf-PID.map, which
// many JIT compilers write on request. Each line is "START SIZE NAME", in
// hexadecimal. Memory is reused, so of two lines for one address the later holds.
// Most compilers append to the file; a JVM writes it anew each time it is asked.
package perfmap

import (
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/vmem"
)

// maxPlaces bounds the addresses that are remembered, so that a long recording stays flat.
const maxPlaces = 1 << 16

type runtime struct {
	process *lang.Process
	file    *file // opened when the first frame in generated code is seen
	places  map[uint64]*place
	sites   map[string]*lang.Site
	version int // of the file, as places knows it
}

// A place is what the map said of an address.
type place struct {
	site     *lang.Site
	searched int // entries; only later ones can change the answer
}

// Detect implements [lang.Detector]. A map may appear at any time, so every
// process has this runtime; it does nothing until a frame is in generated code.
func Detect(p *lang.Process) lang.Runtime { return &runtime{process: p} }

// Weave implements [lang.Runtime].
func (r *runtime) Weave(_ *lang.Thread, frames []lang.Frame) []lang.Frame {
	fresh := false
	for i := range frames {
		frame := &frames[i]
		if frame.Site != nil || frame.Image != nil {
			continue
		}
		if m := r.process.Space.Map().Find(frame.Address()); m == nil || m.Perm&vmem.Exec == 0 {
			continue
		}
		if !fresh {
			r.refresh()
			fresh = true
		}
		frame.Site = r.siteAt(frame.Address())
	}
	return frames
}

// refresh catches up with the file.
func (r *runtime) refresh() {
	if r.file == nil {
		r.file = locate(r.process)
	}
	grew, err := r.file.refresh()
	if err != nil {
		r.process.Warn("generated code is not named from " + r.file.path + ": " + err.Error())
	}
	rewritten := r.file.version != r.version
	if !grew && !rewritten {
		return
	}
	r.version = r.file.version
	for addr, p := range r.places {
		if rewritten {
			p.searched = 0
		}
		// A compiler may run code before it writes the line. The samples taken
		// until then share this site, and get their name with it.
		if call := &p.site.Calls[0]; call.Function == "" {
			call.Function = strings.Clone(r.file.entries[p.searched:].find(addr))
			p.searched = len(r.file.entries)
		} else if rewritten {
			delete(r.places, addr)
		}
	}
}

func (r *runtime) siteAt(addr uint64) *lang.Site {
	p := r.places[addr]
	if p == nil {
		if r.places == nil || len(r.places) == maxPlaces {
			r.places = map[uint64]*place{}
		}
		p = &place{}
		r.places[addr] = p
	}
	if name := r.file.entries[p.searched:].find(addr); name != "" {
		p.site = r.named(name)
	} else if p.site == nil {
		p.site = newSite("")
	}
	p.searched = len(r.file.entries)
	return p.site
}

// named returns the one site for a name, however often its code was compiled.
func (r *runtime) named(name string) *lang.Site {
	site := r.sites[name]
	if site == nil {
		if r.sites == nil || len(r.sites) == maxPlaces {
			r.sites = map[string]*lang.Site{}
		}
		name = strings.Clone(name) // or it would keep the whole text alive
		site = newSite(name)
		r.sites[name] = site
	}
	return site
}

func newSite(name string) *lang.Site {
	return &lang.Site{Calls: []stack.Frame{{Function: name, Lang: stack.JIT}}}
}
