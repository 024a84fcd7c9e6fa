// Package python reads CPython: its frames, its threads' names and locks, asyncio tasks and greenlets.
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
// A frame keeps its code object alive, but no longer than it runs, and the allocator
// gives a freed address straight to the next function that is compiled. So frames
// and code are both copied while the thread is held, and only decoded afterwards.
//
// Everything else starts from sys.modules, and is ordinary Python objects: threading
// has a dict of its threads, and asyncio a set of its tasks. Only a dump reads those.
package python

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/symbols"
)

// A runtime is one copy of CPython in one process.
type runtime struct {
	*layout
	process *lang.Process
	image   *symbols.Image
	now     remote.Reader
	cache   *remote.Cache // expired before each use
	exact   exactTypes
	natives *nativeCode
	threads threadList
	codes   codeCache

	capture   capture
	spliced   spliced
	greenlets greenletStacks

	seen      lang.Cache[int, lastSeen]     // by TID
	holders   lang.Cache[uint64, int]       // the TID seen holding each GIL, by the GIL's address
	modules   lang.Cache[uint64, modules]   // by interpreter
	threading lang.Cache[uint64, threading] // by interpreter
}

func newRuntime(p *lang.Process, l *layout, root uint64, exact exactTypes) *runtime {
	r := &runtime{layout: l, process: p, now: remote.New(p.Memory, p.Arch), cache: remote.NewCache(p.Memory, p.Arch), exact: exact}
	r.threads = threadList{layout: l, process: p, root: root, now: r.now}
	r.codes.searching.Warn = p.Warn
	return r
}

// describe adds all that a dump shows of Python but the threads' frames.
func (r *runtime) describe(p *snapshot.Process) {
	r.describeGILs(p)
	r.inspect(p)
	r.explainUnknown()
}
