package oracle

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
)

// A Result counts instructions by what the unwinder made of them.
type Result struct {
	Instructions int
	Stopped      Score // given all registers
	Blocked      Score // given only the pc and the stack pointer, as without a stop
}

// A Score counts the stacks that were not whole and right.
type Score struct {
	// Wrong stacks have a frame that is not the true one, or claim a bottom that is none.
	Wrong int
	// Short stacks are right as far as they go, and say that they are not whole.
	Short int
	// Faults counts both by the place where the walk went astray.
	Faults map[Fault]int
}

// A Fault is a place from which the unwinder did not find the true caller.
type Fault struct {
	Wrong bool
	Where string
}

// A mismatch is an answer that differs from the shadow stack. In the last instructions
// of a longjmp or a throw, the frame that is jumped to is as true a caller as the
// one that made the call, so judgement waits for the next return or jump.
type mismatch struct {
	score  *Score
	fault  Fault
	frames []uint64
	agreed int // of frames
	whole  bool
}

func (r *run) check() {
	r.result.Instructions++
	r.capture()
	r.judge(&r.regs.Set, &r.result.Stopped)
	few := r.regs.Set
	few.Keep(1<<few.Arch.PC | 1<<few.Arch.SP)
	r.judge(&few, &r.result.Blocked)
}

// stackCopy is the size of each copy. A walk that needs more gets another.
const stackCopy = 16 << 10

func (r *run) capture() {
	r.snapshot.Reset(64 * stackCopy)
	r.copyFrom(r.regs.SP())
	if r.runtime != nil {
		r.runtime.Prepare(r.PID())
		r.runtime.Capture(r.PID(), &r.regs.Set, &r.snapshot)
	}
}

func (r *run) copyFrom(addr uint64) bool {
	if r.space.Map().Find(addr) == nil && r.remap() != nil { // the stack has grown
		return false
	}
	redZone := uint64(r.Arch().RedZone)
	return r.snapshot.Copy(r.Process, addr-redZone, stackCopy) != nil || r.snapshot.Copy(r.Process, addr, stackCopy) != nil
}

func (r *run) walk(registers *regs.Set) unwind.End {
	for {
		r.frames = r.frames[:0]
		r.walker.Start(registers, &r.snapshot)
		for r.walker.Next() {
			r.frames = append(r.frames, r.walker.Frame().PC)
		}
		end := r.walker.End()
		if end.Reason != unwind.NotCopied || r.snapshot.Bytes(end.Addr) != nil || !r.copyFrom(end.Addr) {
			return end
		}
	}
}

func (r *run) judge(registers *regs.Set, score *Score) {
	end := r.walk(registers)
	callers, whole := r.shadow.match(r.frames[1:])
	agreed, root := 1+callers, end.Reason == unwind.Root
	last := r.frames[agreed-1]
	if agreed == len(r.frames) && root && (whole || r.leavesGoroutine(last)) {
		return
	}
	fault := Fault{Wrong: agreed < len(r.frames) || root, Where: r.describe(last, agreed > 1)}
	if agreed == len(r.frames) {
		fault.Where += ": " + end.Reason.String()
	}
	r.mismatches = append(r.mismatches, mismatch{score, fault, slices.Clone(r.frames), agreed, root})
}

// leavesGoroutine reports whether pc is where Go's scheduler takes over a thread. The
// goroutine may be running elsewhere by now, so the thread's stack does end there.
func (r *run) leavesGoroutine(pc uint64) bool {
	if r.runtime == nil {
		return false
	}
	main := r.space.Main()
	symbol, _ := main.SymbolAt(pc - 1 - main.Bias)
	name := strings.TrimSuffix(symbol.Name, ".abi0")
	return name == "runtime.mcall" || name == "runtime.morestack"
}

// countMismatches counts the mismatches, but for those that foresaw a jump that has just landed.
func (r *run) countMismatches(landed bool) {
	for _, d := range r.mismatches {
		if rest := d.frames[d.agreed:]; landed && len(rest) > 0 && rest[0] == r.regs.PC() {
			n, whole := r.shadow.match(rest[1:])
			if n == len(rest)-1 && whole && d.whole {
				continue
			}
			d.fault.Wrong = n < len(rest)-1 || d.whole
		}
		if d.fault.Wrong {
			d.score.Wrong++
		} else {
			d.score.Short++
		}
		if d.score.Faults == nil {
			d.score.Faults = map[Fault]int{}
		}
		d.score.Faults[d.fault]++
	}
	r.mismatches = r.mismatches[:0]
}

func (r *run) describe(pc uint64, isCaller bool) string {
	image := r.space.Find(pc)
	if image == nil {
		return fmt.Sprintf("%#x", pc)
	}
	symbol, _ := image.SymbolAt(pc - image.Bias)
	text := fmt.Sprintf("%s+%#x %s", filepath.Base(image.Path), pc-image.Bias, symbol.Name)
	if isCaller {
		text += " (a caller)"
	}
	return text
}
