// Package ruby puts the frames of CRuby 3.1 to 4.0 among the native ones.
//
// The VM has a list of ractors, and each ractor a list of threads and a lock, the GVL. A thread
// points to the execution context of the fiber that it runs. A context has one block of memory, with
// values growing up from the bottom and control frames growing down from the top. A control frame has
// an instruction sequence (iseq), which gives the label, the file and a table of lines; a pc within it; and
// an environment. That holds the frame's flags and its method entry, which leads to the class, and for a
// method written in C, to its name and function. A block's environment links to that of its method.
// Environments lie among the values until a Proc captures them and they move to the heap.
//
// Natively, vm_exec runs frames until it leaves one that is flagged FINISH, so those flags and the
// activations of vm_exec are paired by counting. YJIT's code runs below vm_exec and keeps the same frames.
//
// Frames and environments are copied while the thread is held. Iseqs and method entries are read
// afterwards. Only the garbage collector frees or moves them, so its state at the capture is copied too:
// see [namer] for how that proves a name.
//
// From 3.3 nothing exported points to the VM, and patch releases move fields of the VM, of ractors,
// of threads and of classes. Those are derived from the process: see [findVM].
package ruby

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/getter"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
)

// A runtime is the Ruby of one process.
type runtime struct {
	lang.Base
	*layout
	process *lang.Process
	image   *symbols.Image
	natives *nativeCode
	now     remote.Reader

	vm      *vm   // nil until Ruby has set it up
	failure error // why it was not found, if not for that
	threads threadList
	namer   namer
	// seen is what each thread was doing when it was last captured.
	seen     lang.Cache[int, threadSight]
	captures uint64
	scopes   map[uint64]*interp.Scope // of the last capture

	// These are reused from sample to sample.
	copier      *remote.Copier
	captured    *remote.Captured
	frames      []frame
	loops       []int
	activations []interp.Activation
}

// Detect returns the process's Ruby, or nil if it has none that we can read.
func Detect(p *lang.Process) lang.Runtime {
	image := interp.Find(p.Space, namedRuby, "rb_gc_count")
	if image == nil {
		return nil
	}
	l, err := chooseLayout(seriesOf(image), p.Arch)
	if err != nil {
		p.Unread(image, err.Error()+": only its native frames are shown")
		return nil
	}
	r := &runtime{layout: l, process: p, image: image, now: remote.New(p.Memory, p.Arch)}
	r.natives = lang.OfFile(p, image.Module, func() *nativeCode { return newNativeCode(image) })
	r.natives.Quiet(p)
	r.copier, r.captured = remote.NewCopier(p.Memory, p.Arch), remote.NewCaptured(r.now)
	return r
}

func namedRuby(file string) bool {
	return strings.HasPrefix(strings.TrimPrefix(path.Base(file), "lib"), "ruby")
}

// seriesOf returns 0 if the file does not say.
func seriesOf(image *symbols.Image) series {
	symbol, ok := image.Exported("ruby_api_version")
	numbers := image.Bytes(symbol.Addr)
	if !ok || len(numbers) < 8 {
		return 0
	}
	return series(100*binary.LittleEndian.Uint32(numbers) + binary.LittleEndian.Uint32(numbers[4:]))
}

func (s series) String() string { return fmt.Sprintf("%d.%d", s/100, s%100) }

func chooseLayout(s series, arch *regs.Arch) (*layout, error) {
	const known = "fpstack reads Ruby 3.1 to 4.0"
	l := layoutOf(s, arch)
	switch {
	case s == 0:
		return nil, errors.New("this Ruby does not give its version, and " + known)
	case l == nil:
		return nil, fmt.Errorf("this is Ruby %v, and %s", s, known)
	case arch != regs.AMD64 && arch != regs.ARM64:
		return nil, fmt.Errorf("this Ruby is for %s, and fpstack reads it on amd64 and arm64", arch.Name)
	}
	return l, nil
}

// address returns where an exported symbol is, or 0.
func (r *runtime) address(name string) uint64 { return interp.Exported(r.process.Space, r.image, name) }

// started reports whether the VM is known, and looks for it if not.
func (r *runtime) started() bool {
	if r.vm != nil {
		return true
	}
	r.vm, r.failure = r.findVM()
	if r.vm == nil {
		return false
	}
	r.threads = threadList{vm: r.vm, process: r.process, memory: r.now}
	r.namer = newNamer(r.vm, r.process)
	return true
}

// Finish implements [lang.Runtime].
func (r *runtime) Finish() {
	if r.failure != nil && !errors.Is(r.failure, getter.ErrUnset) {
		r.process.Unread(r.image, fmt.Sprintf("this Ruby %v is still starting, or is built in a way that fpstack cannot read (%v): only its native frames are shown", r.series, r.failure))
	}
}
