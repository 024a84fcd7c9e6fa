// Package python puts CPython's frames among the native ones.
//
// The interpreter's global, _PyRuntime, leads to a list of interpreters, and each
// of those to a list of thread states. A thread state points to its innermost
// frame, and each frame to its caller and to a code object, which has the name,
// the file and a table of lines.
//
// Natively, all this happens in the eval loop, _PyEval_EvalFrameDefault. Up to
// 3.10 each Python frame has an activation of that loop to itself, so the two are
// paired by counting. From 3.11 one activation runs many frames, and keeps a
// record of them on the C stack, whose address says which native frame it is.
//
// Frames change all the time, so they are copied while the thread is held. Code
// objects do not, so they are read afterwards, and checked.
package python

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// A runtime is the CPython of one process.
type runtime struct {
	lang.Base
	*layout
	process *lang.Process
	namer   namer
	threads threadList
	natives *nativeCode
	holders lang.Cache[uint64, int] // the TID seen holding each GIL, by the GIL's address
	takers  lang.Cache[int, bool]   // whether a thread was last seen taking a GIL

	// These are reused from sample to sample.
	copying  copying
	captured captured
	chain    chain
	named    []interp.Call
}

// Detect returns the process's CPython, or nil if it has none that we can read.
func Detect(p *lang.Process) lang.Runtime {
	image := findInterpreter(p.Space)
	if image == nil {
		return nil
	}
	r, err := newRuntime(p, image)
	if err != nil {
		p.Warn(fmt.Sprintf("%v: only its native frames are shown", err))
		return nil
	}
	return r
}

// findInterpreter runs for every process, so it searches no symbol table without a reason.
func findInterpreter(space *symbols.Space) *symbols.Image {
	const everyVersion = "Py_GetVersion"
	for _, m := range space.Map() {
		if m.Perm&vmem.Exec != 0 && namedPython(m.Path) {
			if image := space.Find(m.Start); addressOf(everyVersion, image) != 0 {
				return image
			}
		}
	}
	// An application may have the interpreter linked in.
	main := space.Main()
	if main == nil {
		return nil
	}
	_, exported := main.Exported(everyVersion)
	if section, _ := main.Section(".PyRuntime"); exported || section != nil {
		return main
	}
	return nil
}

func namedPython(file string) bool {
	return strings.HasPrefix(strings.TrimPrefix(path.Base(file), "lib"), "python")
}

// addressOf returns the address of a symbol in the first image that defines it, or 0.
func addressOf(name string, images ...*symbols.Image) uint64 {
	for _, image := range images {
		if image == nil {
			continue
		}
		if symbol, ok := image.Lookup(name); ok {
			return symbol.Addr + image.Bias
		}
	}
	return 0
}

func newRuntime(p *lang.Process, image *symbols.Image) (*runtime, error) {
	var l *layout
	var err error
	if fault := elfview.Guard(func() { l, err = layoutOf(image, p.Arch) }); fault != nil || err != nil {
		return nil, cmp.Or(fault, err)
	}
	// The executable comes first, as it may have copy relocations of the library's data.
	data := func(name string) uint64 { return addressOf(name, p.Space.Main(), image) }
	root, types := data("_PyRuntime"), classes{data("PyCode_Type"), data("PyUnicode_Type"), data("PyBytes_Type")}
	r := assemble(p, l, root, types)
	r.natives = lang.OfFile(p, image.Module, func() *nativeCode { return newNativeCode(image, p.Arch) })
	if min(root, types.code, types.text, types.bytes, r.natives.loop.Size) == 0 {
		return nil, fmt.Errorf("this Python %v does not export the interpreter's symbols", l.version)
	}
	return r, nil
}

func assemble(p *lang.Process, l *layout, root uint64, types classes) *runtime {
	r := &runtime{layout: l, process: p}
	r.namer.heap = heap{layout: l, now: current{memory: p.Memory}, classes: types, searching: lang.Allowance{Warn: p.Warn}}
	r.threads = threadList{layout: l, process: p, root: root, now: &r.namer.now}
	r.copying.memory, r.captured.now = p.Memory, &r.namer.now
	return r
}

func layoutOf(image *symbols.Image, arch *regs.Arch) (*layout, error) {
	content := func(name string) []byte {
		if symbol, ok := image.Lookup(name); ok {
			return image.Bytes(symbol.Addr)
		}
		return nil
	}
	var v version
	// Py_Version came with 3.11. Before it, a function that each series added tells them apart.
	switch hex := content("Py_Version"); {
	case len(hex) >= 4:
		v = version(word32(hex, 0))
	case addressOf("PyIter_Send", image) != 0:
		v = v3_10
	case addressOf("PyCMethod_New", image) != 0:
		v = v3_9
	}
	return chooseLayout(v, arch, content("_PyRuntime"))
}

// chooseLayout takes the version, which is 0 before 3.9, and the initial content of _PyRuntime.
func chooseLayout(v version, arch *regs.Arch, root []byte) (*layout, error) {
	const known = "fpstack reads CPython 3.9 to 3.15"
	switch {
	case v == 0:
		return nil, fmt.Errorf("this Python is older than 3.9, and %s", known)
	case arch.WordSize != 8:
		return nil, fmt.Errorf("this Python %v is a 32-bit build, and fpstack reads 64-bit ones", v)
	case v.early():
		return nil, fmt.Errorf("this Python %v is an alpha or a beta, and fpstack reads releases", v)
	}
	if l := fixedLayout(v); l != nil {
		return l, nil
	}
	if _, ok := publishedGroups(v); !ok {
		return nil, fmt.Errorf("this is Python %v, and %s", v, known)
	}
	if l := publishedLayout(v, root); l != nil {
		return l, nil
	}
	return nil, fmt.Errorf("the debug offsets of this Python %v are damaged", v)
}

// Prepare implements [lang.Runtime].
func (r *runtime) Prepare(tid int) {
	states := r.threads.of(tid)
	if len(states) == 0 {
		r.threads.refresh(idleShare)
		states = r.threads.of(tid)
	}
	r.noteHolder(tid, states)
}

// Capture implements [lang.Runtime].
func (r *runtime) Capture(tid int, _ *regs.Set, into *vmem.Snapshot) {
	r.copying.into = into
	reader := chainReader{layout: r.layout, from: &r.copying, budget: maxHeldFrames}
	for _, state := range r.threads.known(tid) {
		reader.read(state)
	}
}
