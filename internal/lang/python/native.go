package python

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// nativeCode tells the roles of native frames.
type nativeCode struct {
	interp.Natives
	path string
	loop symbols.Symbol
	// embedded is set if the image is an application with the interpreter linked in,
	// where code without a name may be the application's own.
	embedded bool

	functions *unwind.Cache
	coldLoop  uint64 // where the loop's cold part starts; 0 if it has none
}

func newNativeCode(image *symbols.Image) *nativeCode {
	loop, _ := image.Lookup("_PyEval_EvalFrameDefault")
	n := &nativeCode{path: image.Path, loop: loop, embedded: !namedPython(image.Path)}
	n.Module, n.Classify = image.Module, n.classify
	return n
}

func (n *nativeCode) classify(vaddr uint64, symbol string) interp.Part {
	name, _, _ := strings.Cut(symbol, ".") // .cold, .lto_priv.0, ...
	switch {
	case vaddr-n.loop.Addr < n.loop.Size, name == n.loop.Name, name == "" && n.inColdLoop(vaddr):
		return interp.Part{Role: interp.Loop}
	case isPlumbing(name), name == "" && !n.embedded:
		return interp.Part{Role: interp.Plumbing}
	case n.embedded:
		return interp.Part{Symbol: name}
	}
	// The interpreter's own lines and inlined calls are plumbing too, and its DWARF would be most of a dump's time.
	return interp.Part{Symbol: name, Site: &lang.Site{Calls: []stack.Frame{{Function: name, Module: n.path, Lang: stack.Native}}}}
}

// inColdLoop reports whether vaddr is in the rarely run part of the eval loop, which
// GCC moves far away on x86 and which has no symbol in a stripped interpreter.
func (n *nativeCode) inColdLoop(vaddr uint64) bool {
	if n.functions == nil {
		n.functions = unwind.NewCache()
		// If the file has been cut short, its module says so.
		_ = elfview.Guard(func() {
			if target, ok := interp.InColdPart(n.Module, n.loop); ok {
				n.coldLoop, _ = n.functions.FunctionStart(n.Module, target)
			}
		})
	}
	if n.coldLoop == 0 {
		return false
	}
	start, ok := n.functions.FunctionStart(n.Module, vaddr)
	return ok && start == n.coldLoop
}

// isPlumbing judges a function of the interpreter by its name. What is left
// is mostly built-in functions, such as time_sleep and list_sort_impl.
func isPlumbing(name string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	if slices.ContainsFunc(waitPrefixes[:], hasPrefix) {
		return false
	}
	return slices.ContainsFunc(plumbingPrefixes[:], hasPrefix) || strings.Contains(name, "vectorcall")
}

// waitPrefixes are the parts of the C API that say what a thread waits for.
var waitPrefixes = [...]string{"PyGILState_Ensure", "PyEval_RestoreThread", "PyEval_AcquireThread", "PyThread_acquire_lock"}

var plumbingPrefixes = [...]string{
	"Py", "_Py", "_TAIL_CALL_",
	// Starting a program, a module or a thread.
	"pymain_", "pyrun_", "run_mod", "run_eval_code", "builtin_exec", "builtin_eval", "builtin___build_class__",
	"import_", "thread_run", "t_bootstrap", "pythread_wrapper",
	// Calls.
	"call_function", "call_method", "call_unbound", "call_attribute", "call_trace", "call_instrumentation", "do_call_core",
	"py_trampoline_", "trace_trampoline", "profile_trampoline", "maybe_call_line_trace", "sys_trace_", "sys_profile_",
	"trace_call_function", "function_code_fastcall", "cfunction_", "object_vacall", "callmethod", "type_call",
	"slot_", "wrap_", "wrapper_call", "wrapperdescr_", "property_descr_", "partial_call", "context_run",
	"binary_op", "binary_iop", "ternary_op", "do_richcompare",
	// Generators and coroutines.
	"gen_", "_gen_", "async_gen_", "coro_", "builtin_next",
}
