package hotspot

import (
	"errors"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
)

// startup is what we know of a JVM that we cannot read yet, or at all.
type startup struct {
	interpreter field     // static: it is set once the VM has made its heap and its code cache
	problem     error     // of the last try
	retryAt     time.Time // the loader may not have filled in the tables yet
	tries       int
	// keepsFramePointer says that a JVM which we do not know can be walked like any other JIT.
	keepsFramePointer bool
}

// A sharedLayout is empty until some process of the file has given it.
type sharedLayout struct{ *layout }

// started reports whether r.vm is known, and looks for it if not.
func (r *runtime) started() bool {
	const mostTries = 12
	if r.vm != nil || r.tries == mostTries || r.problem != nil && time.Now().Before(r.retryAt) {
		return r.vm != nil
	}
	r.problem = r.open()
	if r.problem != nil {
		r.tries++
		r.retryAt = time.Now().Add(time.Millisecond << r.tries)
	}
	return r.vm != nil
}

// open sets r.vm, unless the VM has yet to start.
func (r *runtime) open() (err error) {
	p := r.process
	if p.Arch != regs.AMD64 && p.Arch != regs.ARM64 {
		return errors.New("it is for " + p.Arch.Name + ", and fpstack knows amd64 and arm64")
	}
	memory := remote.New(p.Memory, p.Arch)
	shared := lang.OfFile(p, r.libjvm.Module, func() *sharedLayout { return &sharedLayout{} })
	var tables *vmStructs
	if shared.layout != nil {
		r.interpreter = shared.interpreter.code
	} else if !r.interpreter.exists() {
		tables = readVMStructs(memory, r.libjvm)
		r.interpreter = tables.field("AbstractInterpreter::_code")
		if tables.err != nil {
			return tables.err
		}
	}
	if code, ok := r.interpreter.read(memory, r.libjvm.Bias); !ok || code == 0 {
		return nil
	}
	if shared.layout == nil {
		if tables == nil {
			tables = readVMStructs(memory, r.libjvm)
		}
		l, err := readLayout(tables)
		if err != nil {
			value, _ := l.flags["PreserveFramePointer"].read(memory, r.libjvm.Bias) // in doubt it is off
			r.keepsFramePointer = value != 0
			return err
		}
		shared.layout = l
	}
	r.vm, err = newVM(p, r.libjvm, shared.layout)
	return err
}

// warnIfUnread says why a JVM gives no Java frames.
func (r *runtime) warnIfUnread() {
	if r.vm == nil && r.problem != nil {
		r.process.Unread(r.libjvm, "no Java frames, since this JVM cannot be read: "+r.problem.Error())
	}
}

// Finish implements [lang.Runtime].
func (r *runtime) Finish() {
	// One failure may have been of a process that was starting, or that was exiting.
	if r.tries > 1 {
		r.warnIfUnread()
	}
}
