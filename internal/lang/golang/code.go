package golang

import (
	"fmt"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
)

const (
	// maxPlaces bounds the cache of places; a full one starts again.
	maxPlaces = 1 << 20
	// maxPlaceText bounds the names and paths in that cache, since a few bytes of a table can stand for megabytes of them.
	maxPlaceText = 256 << 20
	callSize     = 48 // what each call takes besides
)

// A role is the part that a function plays in a walk.
type role uint8

const (
	ordinary    role = iota
	bottom           // nothing called it
	injected         // a signal handler made it look as if the interrupted code had called it
	scheduler        // picks another goroutine for the thread
	fromC            // saves C's registers, and calls Go
	writesSP         // moves sp in some way that is not known here
	systemCall       // runs a function on the system stack, and comes back
	growStack        // leaves for the system stack from a function's prologue
	leaveStack       // leaves for the system stack for good
	enterStack       // resumes a goroutine
	callVDSO         // aligns sp, or moves to the system stack, for the vDSO
	callC            // moves to the system stack for C
	callback         // moves from C's frames back to the goroutine's stack
	startThread      // returns twice, once on the new thread's stack
)

func roleOf(f function) role {
	switch f.name() {
	case "runtime.asyncPreempt", "runtime.sigpanic", "runtime.sigpanic0", "runtime.debugCallV2":
		return injected
	case "runtime.execute":
		return scheduler
	case "runtime.sigtramp": // the runtime stops here, but the kernel's frame leads on
		return ordinary
	case "crosscall2":
		return fromC
	}
	flags := f.record[funcFlags]
	// The entry point jumps to rt0_go, and only that has the flag. A library's entry is called.
	if name := f.name(); flags&flagTop != 0 || strings.HasPrefix(name, "_rt0_") && !strings.Contains(name, "_lib") {
		return bottom
	}
	// The flag tells each of these from the wrapper of the same name that adapts its calling convention.
	if flags&flagWritesSP == 0 {
		return ordinary
	}
	switch f.name() {
	case "runtime.systemstack":
		return systemCall
	case "runtime.morestack":
		return growStack
	case "runtime.mcall":
		return leaveStack
	case "gogo":
		return enterStack
	case "runtime.nanotime1", "runtime.walltime", "time.now", "runtime.vgetrandom1":
		return callVDSO
	case "runtime.asmcgocall":
		return callC
	case "runtime.cgocallback":
		return callback
	case "runtime.clone":
		return startThread
	}
	return writesSP
}

// A place is what is known of one address in Go code.
type place struct {
	code      span // of its function
	frameSize int32
	role      role
	startsM   bool // it is runtime.mstart
	// spoilsLink marks a leaf that overwrites its saved return address, so only the link register has that.
	spoilsLink bool

	calls []call        // nil until it is named
	sites [2]*lang.Site // without wrappers; and with one that is innermost
}

// place returns nil if addr is not in Go code.
func (r *Runtime) place(addr uint64) *place {
	text := r.module.text
	if !text.holds(addr) {
		return nil
	}
	if p, ok := r.places[addr]; ok {
		return p
	}
	var p *place
	r.readFile(func() {
		if f, ok := r.module.table.find(addr - text.lo); ok {
			if size, ok := f.frameSize(addr - text.lo); ok {
				p = &place{code: span{text.lo + f.start, text.lo + f.end}, frameSize: size, role: roleOf(f), startsM: f.name() == "runtime.mstart"}
				p.spoilsLink = r.arch == regs.ARM64 && f.name() == "internal/chacha8rand.block"
				if p.role == systemCall && r.hasPopped(addr) {
					p.role, p.frameSize = ordinary, 0
				}
			}
		}
	})
	if len(r.places) >= maxPlaces {
		clear(r.places)
		r.placeText = 0
	}
	r.places[addr] = p
	return p
}

// hasPopped reports whether systemstack has taken its frame down for a tail call, which on arm64 its table misses.
func (r *Runtime) hasPopped(addr uint64) bool {
	const pop, setFP = "\xfe\x07\x41\xf8", "\xfd\x23\x00\xd1" // ldr x30, [sp], #16; sub x29, sp, #8
	code := r.image.Bytes(addr - r.image.Bias - 8)
	return r.arch == regs.ARM64 && len(code) >= 8 && (string(code[4:8]) == pop || string(code[:8]) == pop+setFP)
}

// placeOf looks a frame up. For a return address that is the call before it, unless it
// is the start of a function: then no call was made, and the runtime put it there.
func (r *Runtime) placeOf(pc uint64, exact bool) (p *place, addr uint64) {
	if !exact {
		if p := r.place(pc - 1); p != nil && pc < p.code.hi {
			return p, pc - 1
		}
	}
	if p = r.place(pc); p != nil && (exact || pc == p.code.lo) {
		return p, pc
	}
	return nil, pc
}

// callsAt names a place.
func (r *Runtime) callsAt(p *place, addr uint64) []call {
	if p.calls == nil {
		if p.calls = []call{{}}; r.placeText > maxPlaceText {
			r.target.Warn(fmt.Sprintf("%s has more than %d MiB of names, so some of its frames have none", r.image.Path, maxPlaceText>>20))
			return p.calls
		}
		r.readFile(func() {
			if f, ok := r.module.table.find(addr - r.module.text.lo); ok {
				p.calls = f.calls(addr - r.module.text.lo)
			}
		})
		for _, c := range p.calls {
			r.placeText += callSize + len(c.function) + len(c.file)
		}
	}
	return p.calls
}

// functionName returns the name of the physical function at addr, or "".
func (r *Runtime) functionName(addr uint64) (name string) {
	r.readFile(func() {
		if f, ok := r.module.table.find(addr - r.module.text.lo); ok {
			name = f.name()
		}
	})
	return name
}

// locate says where in the program a frame of a goroutine is.
func (r *Runtime) locate(frame stack.Frame, pc uint64) stack.Frame {
	frame.PC, frame.Via = stack.Hex(pc), unwind.ViaRuntime.String()
	frame.Module, frame.Offset, frame.BuildID = r.image.Path, stack.Hex(pc-r.image.Bias), r.image.BuildID()
	return frame
}

func (c call) frame() stack.Frame {
	frame := stack.Frame{Function: c.function, File: c.file, Line: c.line, Lang: stack.Go}
	// A generic function is named for the shapes of its type arguments, which can take pages.
	if open, end := strings.IndexByte(c.function, '['), strings.LastIndexByte(c.function, ']'); 0 <= open && open < end {
		frame.Short = c.function[:open] + "[...]" + c.function[end+1:]
	}
	return frame
}

// isWrapper reports whether the compiler made a function only to pass a call on.
func (r *Runtime) isWrapper(c call) bool { return c.id == r.wrapperID }

// wrapperID returns the mark of wrappers, which is the last of the runtime's function IDs.
func wrapperID(t *table) (id byte) {
	// The runtime comes first, and has wrappers of its own.
	const enough = 2048
	for i := range min(t.count, enough) {
		if record := t.record(i); len(record) >= funcSize {
			id = max(id, record[funcID])
		}
	}
	return max(id, 1)
}

// panics reports whether a function starts a panic. A wrapper that calls one is at fault itself, and is shown.
func panics(function string) bool {
	return function == "runtime.gopanic" || function == "runtime.sigpanic" || function == "runtime.panicwrap"
}
