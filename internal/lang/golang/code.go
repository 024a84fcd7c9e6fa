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
	// maxInfos bounds the cache of addresses; a full one starts again.
	maxInfos = 1 << 20
	// maxInfoText bounds the names and paths in that cache, since a few bytes of a table can stand for megabytes of them.
	maxInfoText = 256 << 20
	callSize    = 48 // what each call takes besides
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

// A pcInfo is what is known of one address in Go code.
type pcInfo struct {
	addr      uint64
	serial    int32 // tells it from every other
	module    *module
	code      span // of its function
	frameSize int32
	role      role
	startsM   bool // it is runtime.mstart
	defers    bool // its function has a defer statement
	// spoilsLink marks a leaf that overwrites its saved return address, so only the link register has that.
	spoilsLink bool

	calls []call        // nil until it is named
	sites [2]*lang.Site // without wrappers; and with one that is innermost
	// These are nil until they are needed.
	openDefers *openDefers
	wrapped    *string
	locking    *locking
}

// function returns the name of the physical function, once the address is named.
func (p *pcInfo) function() string { return p.calls[len(p.calls)-1].function }

// infoAt returns nil if addr is not in Go code.
func (r *Runtime) infoAt(addr uint64) *pcInfo {
	if p, ok := r.infos[addr]; ok {
		return p
	}
	m := r.moduleAt(addr)
	if m == nil || !m.text.holds(addr) {
		return nil
	}
	var p *pcInfo
	r.withFunction(m, addr, func(f function) {
		size, ok := f.frameSize(addr - m.text.lo)
		if !ok {
			return
		}
		r.serial++
		p = &pcInfo{
			addr: addr, serial: r.serial, module: m, code: span{m.text.lo + f.start, m.text.lo + f.end}, frameSize: size,
			role: roleOf(f), startsM: f.name() == "runtime.mstart", defers: u32(f.record, funcDeferReturn) != 0,
			spoilsLink: r.arch == regs.ARM64 && f.name() == "internal/chacha8rand.block",
		}
		if p.role == systemCall && r.hasPopped(addr) {
			p.role, p.frameSize = ordinary, 0
		}
	})
	if len(r.infos) >= maxInfos {
		clear(r.infos)
		r.infoText = 0
	}
	r.infos[addr] = p
	return p
}

// withFunction calls use with the function at addr, if there is one.
func (r *Runtime) withFunction(m *module, addr uint64, use func(function)) {
	r.readFile(func() {
		if f, ok := m.table.find(addr - m.text.lo); ok {
			use(f)
		}
	})
}

// hasPopped reports whether systemstack has taken its frame down for a tail call, which on arm64 its table misses.
func (r *Runtime) hasPopped(addr uint64) bool {
	const pop, setFP = "\xfe\x07\x41\xf8", "\xfd\x23\x00\xd1" // ldr x30, [sp], #16; sub x29, sp, #8
	code := r.image.Bytes(addr - r.image.Bias - 8)
	return r.arch == regs.ARM64 && len(code) >= 8 && (string(code[4:8]) == pop || string(code[:8]) == pop+setFP)
}

// frameInfo looks a frame up. For a return address that is the call before it, unless it
// is the start of a function: then no call was made, and the runtime put it there.
func (r *Runtime) frameInfo(pc uint64, exact bool) *pcInfo {
	if !exact {
		if p := r.infoAt(pc - 1); p != nil && pc < p.code.hi {
			return p
		}
	}
	if p := r.infoAt(pc); p != nil && (exact || pc == p.code.lo) {
		return p
	}
	return nil
}

// callsAt names an address.
func (r *Runtime) callsAt(p *pcInfo) []call {
	if p.calls != nil {
		return p.calls
	}
	p.calls = []call{{}}
	if r.infoText > maxInfoText {
		r.target.Warn(fmt.Sprintf("%s has more than %d MiB of names, so some of its frames have none", r.image.Path, maxInfoText>>20))
		return p.calls
	}
	r.withFunction(p.module, p.addr, func(f function) { p.calls = f.calls(p.addr - p.module.text.lo) })
	for _, c := range p.calls {
		r.infoText += callSize + len(c.function) + len(c.file)
	}
	return p.calls
}

// functionName returns the name of the physical function at addr, or "".
func (r *Runtime) functionName(addr uint64) (name string) {
	if m := r.moduleAt(addr); m != nil {
		r.withFunction(m, addr, func(f function) { name = f.name() })
	}
	return name
}

// locate says where in the module a frame of a goroutine is.
func (m *module) locate(frame stack.Frame, pc uint64) stack.Frame {
	frame.PC, frame.Via = stack.Hex(pc), unwind.ViaRuntime.String()
	frame.Module, frame.Offset, frame.BuildID = m.image.Path, stack.Hex(pc-m.image.Bias), m.image.BuildID()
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
func (m *module) isWrapper(c call) bool { return c.id == m.wrapperID }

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
