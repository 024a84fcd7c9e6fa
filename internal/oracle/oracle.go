// Package oracle proves the unwinder right. It single-steps a real program, keeps a
// shadow stack from the calls and returns that it makes, and at each instruction
// compares that with the unwinder's answer.
//
// Only machine.go knows instruction sets. [Run] needs no compiler, so programs
// can be built on one machine and checked on another.
package oracle

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/golang"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// Options adjust a [Run].
type Options struct {
	Args []string
	// Startup includes the dynamic linker's work before the entry point, and Go's before runtime.main.
	Startup bool
	// NewThread checks the first thread that the program starts, and not the main one.
	NewThread bool
	Limit     int // instructions; zero for all
	Method    unwind.Method
}

// A run is one program under the oracle.
type run struct {
	*process
	machine
	shadow shadow
	kinds  map[uint64]kind
	inVDSO map[uint64]bool // the instructions since the thread entered it

	space    *symbols.Space
	walker   *unwind.Walker
	runtime  lang.Runtime // nil unless the program is Go
	snapshot vmem.Snapshot
	frames   []uint64

	mismatches []mismatch
	result     Result
}

// Run checks every instruction of one of a program's threads. Each signal that the
// thread gets must have a handler.
func Run(path string, options Options) (result Result, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // for good: the thread is pinned to a CPU
		r := &run{kinds: map[uint64]kind{}, inVDSO: map[uint64]bool{}, shadow: shadow{returned: map[position]*caller{}}}
		// Go would otherwise send a signal for nearly every instruction, so slowly does it run.
		r.process, err = start(path, options.Args, []string{"GODEBUG=asyncpreemptoff=1"})
		if err != nil {
			return
		}
		defer r.close()
		err = r.prepare(options)
		if err == nil {
			err = r.stepThrough(options.Limit)
		}
		result = r.result
	}()
	<-done
	return result, err
}

func (r *run) prepare(options Options) error {
	mappings, err := r.Mappings()
	if err != nil {
		return err
	}
	target := symbols.Target{Arch: r.Arch(), Memory: r.Process, Proc: r.Dir()}
	r.machine, r.space = machines[r.Arch()], symbols.NewCache(symbols.Options{NoLines: true}).NewSpace(target, mappings)
	var steppers []unwind.Stepper
	r.runtime = golang.Detect(&lang.Process{
		PID: r.PID(), Arch: r.Arch(), Space: r.space, Memory: r.Process,
		LocalID: func(tid int) int { return tid }, Warn: func(string) {},
	})
	if r.runtime != nil {
		steppers = append(steppers, r.runtime.Stepper())
	}
	r.walker = unwind.NewCache().NewWalker(r.space, unwind.Options{Method: options.Method}, steppers...)
	if options.NewThread {
		err = r.runToNewThread()
	} else if !options.Startup {
		err = r.skipStartup()
	}
	if err != nil {
		return err
	}
	r.shareCPU()
	return r.remap()
}

func (r *run) skipStartup() error {
	main := r.space.Main()
	if main == nil {
		return fmt.Errorf("cannot read the program: %v", r.space.Warnings())
	}
	first, isGo := main.Lookup("runtime.main")
	if !isGo {
		first.Addr = main.Entry()
	}
	err := r.runTo(main.Bias+first.Addr, r.trap)
	if isGo {
		r.enter()
	}
	return err
}

func (r *run) remap() error {
	mappings, err := r.Mappings()
	if err == nil && r.space.Update(mappings) {
		clear(r.kinds)
	}
	return err
}

func (r *run) stepThrough(limit int) (err error) {
	defer r.countMismatches(false)
	var signal unix.Signal
	for limit == 0 || r.result.Instructions < limit {
		if signal == 0 && !r.repeatsInVDSO() {
			r.check()
		}
		before, now, delivered := positionOf(&r.regs.Set), &r.regs.Set, signal != 0
		signal, err = r.step(signal)
		if err != nil || r.exited {
			return err
		}
		switch kind := r.kindAt(before.pc); {
		case delivered:
			r.countMismatches(false)
			r.shadow.push(before, true)
			r.enter()
		case signal != 0 && r.regs.PC() == before.pc: // the instruction has not run
		case kind == system:
			r.shadow.resume(now)
			if err := r.remap(); err != nil {
				return err
			}
		case kind == exclusive:
			return fmt.Errorf("single steps cannot get past the exclusive store at %s", r.describe(before.pc, false))
		case kind == call:
			r.enter()
		case kind == plain:
		case kind == ret && r.shadow.isReturn(now):
			r.shadow.pop(now)
			r.countMismatches(false)
		case !r.shadow.staysInFrame(now): // a return too can serve as a jump, as in i386's lazy binding
			if !r.shadow.land(positionOf(now)) && r.runtime != nil {
				r.enter() // a new goroutine
			}
			r.countMismatches(true)
		}
	}
	return nil
}

// repeatsInVDSO keeps retries out of the count. Stepping is so slow that the vDSO
// often finds the clock changed under it, and starts again.
func (r *run) repeatsInVDSO() bool {
	pc := r.regs.PC()
	if mapping := r.space.Map().Find(pc); mapping == nil || mapping.Path != "[vdso]" {
		clear(r.inVDSO)
		return false
	}
	repeats := r.inVDSO[pc]
	r.inVDSO[pc] = true
	return repeats
}

// enter notes the caller of the function that the thread has just entered.
func (r *run) enter() { r.shadow.push(r.returnAddress(), false) }

func (r *run) kindAt(pc uint64) kind {
	k, ok := r.kinds[pc]
	if !ok {
		code := make([]byte, longestInstruction)
		_, _ = r.ReadAt(code, int64(pc)) // code may end sooner, and a wild pc has none
		k = r.classify(code)
		r.kinds[pc] = k
	}
	return k
}
