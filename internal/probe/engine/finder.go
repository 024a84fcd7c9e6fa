package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/patch"
	"github.com/fpstack/fpstack/internal/patch/rewrite"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// A finder looks for the probes once in each module, and knows how each has fared.
type finder struct {
	probes  []*probe.Probe
	points  map[probe.Module][]*probe.Point
	modules []probe.Module // all that were seen
	code    map[*symbols.Module]*rewrite.Code
	calls   map[*regs.Arch]map[int][]binding

	armed  map[*probe.Probe]bool
	failed map[*probe.Probe]error // why the first of its points could not be armed
	// spoiled has the probes whose results would be wrong without some point that could not.
	spoiled map[*probe.Probe]error
}

func newFinder(probes []*probe.Probe) *finder {
	return &finder{
		probes: probes, points: map[probe.Module][]*probe.Point{}, calls: map[*regs.Arch]map[int][]binding{},
		code: map[*symbols.Module]*rewrite.Code{}, armed: map[*probe.Probe]bool{}, failed: map[*probe.Probe]error{},
		spoiled: map[*probe.Probe]error{},
	}
}

func (f *finder) needsBreakpoints() bool {
	return slices.ContainsFunc(f.probes, func(p *probe.Probe) bool { return p.Kind != probe.Syscall })
}

func (f *finder) pointsIn(m probe.Module) []*probe.Point {
	all, known := f.points[m]
	if known {
		return all
	}
	for _, p := range f.probes {
		points, err := p.Find(m)
		if err != nil {
			f.fail(p, err)
		}
		for i := range points {
			all = append(all, &points[i])
		}
	}
	f.points[m], f.modules = all, append(f.modules, m)
	return all
}

// callsOn returns the probed system calls by number.
func (f *finder) callsOn(arch *regs.Arch) map[int][]binding {
	if f.calls[arch] == nil {
		f.calls[arch] = map[int][]binding{}
		for _, p := range f.probes {
			for _, point := range p.Calls(arch) {
				f.calls[arch][int(point.Addr)] = append(f.calls[arch][int(point.Addr)], binding{point: &point})
				f.armed[p] = true
			}
		}
	}
	return f.calls[arch]
}

func (f *finder) fail(p *probe.Probe, err error) {
	if f.failed[p] == nil {
		f.failed[p] = err
	}
}

// failures has an error for each probe that has points, none of which could be armed, or is spoiled.
func (f *finder) failures() error {
	var errs []error
	for _, p := range f.probes {
		if f.armed[p] {
			errs = append(errs, f.spoiled[p])
		} else {
			errs = append(errs, f.failed[p])
		}
	}
	return errors.Join(errs...)
}

func (f *finder) unmatched() error {
	errs := []error{f.failures()}
	for _, p := range f.probes {
		if !f.armed[p] && f.failed[p] == nil {
			errs = append(errs, p.NoMatch(f.modules))
		}
	}
	return errors.Join(errs...)
}

// check finds the probes in the PIDs before they are touched, so that a mistake costs them nothing.
func (f *finder) check(o *Options) error {
	matched := map[*probe.Probe]bool{}
	for _, pid := range o.PIDs {
		modules, err := ModulesOf(pid, o.Modules)
		if err != nil {
			return err
		}
		for _, m := range modules {
			f.callsOn(m.Arch)
			if o.Policy.patches() && f.needsBreakpoints() && patch.Supports(m.Arch) && len(f.bareCallsIn(m)) > 0 {
				f.codeOf(m.Module, m.Arch).Prepare()
			}
			for _, point := range f.pointsIn(m) {
				matched[point.Probe] = true
				if o.Policy.patches() {
					f.codeOf(m.Module, m.Arch).Prepare() // while it still runs
				}
			}
		}
	}
	var errs []error
	for _, p := range f.probes {
		awaited := o.Wait || p.Module() != "" && !slices.ContainsFunc(f.modules, p.InModule)
		switch {
		case len(o.PIDs) == 0 && p.Kind == probe.Syscall && len(p.Calls(regs.AMD64))+len(p.Calls(regs.I386))+len(p.Calls(regs.ARM64)) == 0:
			errs = append(errs, p.NoMatch([]probe.Module{{Arch: regs.AMD64}}))
		case len(o.PIDs) == 0 || matched[p] || f.armed[p]:
		case f.failed[p] != nil:
			errs = append(errs, f.failed[p])
		case p.Kind == probe.Syscall || p.IsAllocations():
			errs = append(errs, p.NoMatch(f.modules))
		case awaited:
			o.Observer.Warn(fmt.Sprintf("nothing matches %s yet; waiting for it to be loaded", p.Where))
		default:
			errs = append(errs, fmt.Errorf("%w\nfor code that is loaded later, add --wait", p.NoMatch(f.modules)))
		}
	}
	return errors.Join(errs...)
}

// ModulesOf returns the modules that a process has loaded. It does not notice.
func ModulesOf(pid int, cache *symbols.Cache) ([]probe.Module, error) {
	p, err := ptrace.Open(pid)
	if err != nil {
		return nil, explain(pid, err)
	}
	defer p.Close()
	mappings, err := p.Mappings()
	if err != nil {
		return nil, explain(pid, err)
	}
	var modules []probe.Module
	for _, image := range imagesOf(newSymbols(cache, p, mappings)) {
		modules = append(modules, image.Module)
	}
	return modules, nil
}

func newSymbols(cache *symbols.Cache, p *ptrace.Process, mappings vmem.Map) *symbols.Space {
	return cache.NewSpace(symbols.Target{Arch: p.Arch(), Memory: p, Proc: p.Dir()}, mappings)
}

// An image is a module at an address. It is the same in a forked child.
type image struct {
	probe.Module
	bias uint64
}

func imagesOf(space *symbols.Space) (images []image) {
	main := space.Main()
	for _, m := range space.Map() {
		if m.Perm&vmem.Exec == 0 {
			continue
		}
		if found := space.Find(m.Start); found != nil {
			module := probe.Module{Module: found.Module, Path: found.Path, Arch: space.Target().Arch, Main: found == main}
			// A program may map a file as code without loading it.
			start, end, _ := found.Text()
			if i := (image{module, found.Bias}); !slices.Contains(images, i) && m.Start < i.bias+end && i.bias+start < m.End {
				images = append(images, i)
			}
		}
	}
	return images
}

func (i image) isGo() bool {
	info, _ := i.Section(".go.buildinfo")
	return info != nil
}

func (i image) holds(addr uint64) bool {
	start, end, _ := i.Text()
	return addr-i.bias >= start && addr-i.bias < end
}
