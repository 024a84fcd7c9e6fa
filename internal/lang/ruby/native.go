package ruby

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// nativeCode tells the roles of native frames.
type nativeCode struct {
	interp.Pairing
	path string
	exec uint64 // the start of vm_exec; 0 until it is known
}

func newNativeCode(image *symbols.Image) *nativeCode {
	n := &nativeCode{path: image.Path}
	n.Embedded = !namedRuby(image.Path)
	n.Natives = &interp.Natives{Module: image.Module, Classify: n.classify}
	for _, name := range []string{"rb_vm_exec", "vm_exec"} {
		if symbol, ok := image.Lookup(name); ok {
			n.exec = symbol.Addr
			break
		}
	}
	return n
}

func (n *nativeCode) classify(vaddr uint64, symbol string) interp.Part {
	name, _, _ := strings.Cut(symbol, ".") // .cold, .isra.0, ...
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	switch {
	case n.exec != 0 && n.FunctionStart(n.Module, vaddr) == n.exec:
		return interp.Part{Role: interp.Loop}
	case slices.ContainsFunc(plumbingPrefixes[:], hasPrefix), name == "" && !n.Embedded:
		return interp.Part{Role: interp.Plumbing}
	case n.Embedded || strings.HasPrefix(name, "_R") || strings.HasPrefix(name, "_ZN"): // YJIT's Rust must be demangled
		return interp.Part{Symbol: name}
	}
	// The interpreter's own lines and inlined calls are plumbing too, and its DWARF would be most of a dump's time.
	return interp.Part{Symbol: name, Site: &lang.Site{Calls: []stack.Frame{{Function: name, Module: n.path, Lang: stack.Native}}}}
}

var plumbingPrefixes = [...]string{
	"vm_", "rb_vm_", "rb_ec_", "jit_exec", "invoke_block", "invoke_iseq_block", "rb_yield", "rb_funcall", "rb_call0", "rb_block_call",
	"rb_iterate", "call_cfunc", "ractor_safe_call_cfunc", "builtin_invoker", "rb_ensure", "rb_protect", "rb_rescue", "rb_vrescue",
	// Letting go of the GVL, and waiting.
	"rb_nogvl", "rb_thread_call_without_gvl", "rb_thread_io_blocking", "rb_thread_sleep", "rb_native_", "rb_sigwait_", "native_",
	"sleep_", "thread_sched_", "thread_join", "do_mutex_lock", "rb_mutex_", "gvl_",
}

// findExec finds vm_exec in a stripped Ruby from 3.3, which no longer exports it. Instructions are
// addresses in vm_exec_core, and the outermost call of that, or of generated code, is made by vm_exec.
func (r *runtime) findExec(t *lang.Thread) {
	n := r.natives
	if n.exec != 0 || t.End.Reason != unwind.Root {
		return
	}
	thread, _ := r.now.Word(r.vm.addr + vmMainThread)
	addr, _ := r.now.Word(thread + r.threadEC)
	c, ok := contextAt(r.now, addr)
	if !ok {
		return
	}
	var core uint64
	for at := c.end - r.frameSize; at >= c.frame && core == 0 && c.end-at < 16*r.frameSize; at -= r.frameSize {
		instruction, ok := r.now.Follow(at, frameIseq, iseqBody, bodyEncoded, 0)
		if ok && instruction >= r.image.Start && instruction < r.image.End {
			core = n.FunctionStart(n.Module, instruction-r.image.Bias)
		}
	}
	start := func(f *lang.Frame) uint64 { return n.FunctionStart(n.Module, f.Address()-r.image.Bias) }
	for i := len(t.Frames) - 2; i >= 0 && core != 0; i-- {
		f, caller := &t.Frames[i], &t.Frames[i+1]
		if n.Contains(caller) && (f.Image == nil || n.Contains(f) && start(f) == core) {
			n.exec = start(caller)
			n.Natives = &interp.Natives{Module: n.Module, Classify: n.classify}
			return
		}
	}
}
