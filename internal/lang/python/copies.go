package python

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// maxCopies bounds the interpreters' files that are read in one process.
const maxCopies = 8

// copies is every CPython of a process. There is often an idle one, when an
// extension brings in libpython although the executable has its own.
type copies struct {
	lang.Base
	process  *lang.Process
	runtimes []*runtime
	examined []uint64 // the load addresses of the files
	mappings vmem.Map // those that were last searched
}

// Detect returns the process's CPython, or nil if it has none that we can read.
func Detect(p *lang.Process) lang.Runtime {
	c := &copies{process: p}
	c.search()
	if len(c.runtimes) == 0 {
		return nil
	}
	return c
}

// search runs for every process, so it searches no symbol table without a reason.
func (c *copies) search() {
	const everyVersion = "Py_GetVersion"
	space := c.process.Space
	c.mappings = space.Map()
	// An application may have the interpreter linked in.
	if main := space.Main(); main != nil {
		_, exported := main.Exported(everyVersion)
		if section, _ := main.Section(".PyRuntime"); exported || section != nil {
			c.add(main)
		}
	}
	var greenlet []vmem.Mapping
	for _, m := range c.mappings {
		if m.Perm&vmem.Exec == 0 {
			continue
		}
		switch name := path.Base(m.Path); {
		case namedPython(name):
			if image := space.Find(m.Start); image != nil && defines(image, everyVersion) {
				c.add(image)
			}
		case strings.HasPrefix(name, "_greenlet."):
			greenlet = append(greenlet, m)
		case strings.HasPrefix(name, "libpypy"):
			c.process.Warn("this is PyPy, and fpstack reads CPython: only its native frames are shown")
		}
	}
	for _, r := range c.runtimes {
		r.greenlets.code = greenlet
	}
}

func namedPython(file string) bool {
	return strings.HasPrefix(strings.TrimPrefix(path.Base(file), "lib"), "python")
}

func defines(image *symbols.Image, name string) bool {
	_, ok := image.Lookup(name)
	return ok
}

func (c *copies) add(image *symbols.Image) {
	if slices.Contains(c.examined, image.Bias) || len(c.examined) == maxCopies {
		return
	}
	c.examined = append(c.examined, image.Bias)
	p := c.process
	f := lang.OfFile(p, image.Module, func() *file { return readFile(image, p.Arch) })
	if f.err != nil {
		p.Unread(image, f.err.Error()+": only its native frames are shown")
		return
	}
	data := func(symbol symbols.Symbol) uint64 {
		own := symbol.Addr + image.Bias
		if len(c.examined) > 1 {
			return own // the executable's variables are those of the first copy
		}
		return cmp.Or(interp.Exported(p.Space, image, symbol.Name), own)
	}
	r := newRuntime(p, f.layout, data(f.root), exactTypes{data(f.codeType), data(f.textType), data(f.bytesType)})
	r.image, r.natives = image, f.natives
	for _, other := range c.runtimes {
		if other.image.Module == image.Module {
			other.keepApart()
			r.keepApart()
		}
	}
	c.runtimes = append(c.runtimes, r)
}

// keepApart is for a file that is loaded twice, so that neither copy takes the other's frames for its own.
func (r *runtime) keepApart() {
	r.natives = newNativeCode(r.image)
	r.natives.Only = r.image
}

// Prepare implements [lang.Runtime].
func (c *copies) Prepare(tid int) {
	now := c.process.Space.Map()
	if len(now) > 0 && (len(now) != len(c.mappings) || &now[0] != &c.mappings[0]) {
		c.search()
	}
	for _, r := range c.runtimes {
		r.prepare(tid)
	}
}

// Capture implements [lang.Runtime].
func (c *copies) Capture(tid int, registers *regs.Set, into *vmem.Snapshot) {
	// Only a stop gives the frame pointer. A thread that is read where it sleeps is not kept waiting.
	_, stopped := registers.Get(c.process.Arch.FP)
	for _, r := range c.runtimes {
		r.captureThread(tid, into, stopped)
	}
}

// Frames implements [lang.Runtime].
func (c *copies) Frames(t *lang.Thread) {
	for _, r := range c.runtimes {
		r.splice(t)
	}
}

// Values implements [lang.Runtime].
func (c *copies) Values(_ *lang.Thread, f *lang.Frame, calls []stack.Frame, _ lang.Wanted) {
	for _, r := range c.runtimes {
		if v, ours := r.spliced.valuesOf(f); ours {
			calls[0].Args, calls[0].Locals = v.args, v.locals
		}
	}
}

// ThreadName implements [lang.Runtime].
func (c *copies) ThreadName(tid int) (name string) {
	for _, r := range c.runtimes {
		name = cmp.Or(name, r.threadName(tid))
	}
	return name
}

// Describe implements [lang.Runtime].
func (c *copies) Describe(p *snapshot.Process) {
	for _, r := range c.runtimes {
		r.describe(p)
	}
}

// Finish implements [lang.Runtime].
func (c *copies) Finish() {
	for _, r := range c.runtimes {
		r.explainUnknown()
	}
}
