package engine

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/tracee"
)

// catchPanic turns a panic into the end of the trace, and reports whether there was none. Within a stop it
// goes around the observer and the reading of files, so that the thread is still taken past its breakpoint.
func (e *engine) catchPanic(work func()) (ok bool) {
	defer func() {
		if cause := recover(); cause != nil && e.broken == nil {
			e.broken, e.arming = fmt.Errorf("internal error, after which the probes were removed: %v", cause), false
		}
	}()
	work()
	return true
}

// keepAfterPanic does what it can for a task whose event a panic has cut short. No other event would come, so
// leaving would wait for ever. One that is at a breakpoint is put back before it, and kept there.
func (e *engine) keepAfterPanic(followed *follow.Task, event tracee.Event) {
	t := taskOf(followed)
	if t == nil {
		e.follower.Release(followed, event)
		return
	}
	st, err := e.begin(t)
	if err != nil { // it has been resumed
		return
	}
	if event.Pass() == unix.SIGTRAP && st.info.Read(t.TID) == nil && st.info.Code() > 0 {
		if site, _ := st.trappedAt(false); site != nil { // else its pc has been put back already
			st.setPC(site.addr)
			_ = st.regs.Write()
		}
	} else if event.Pass() != 0 {
		_ = unix.Tgkill(t.process.pid, t.TID, event.Signal) // this stop will end with no signal
	}
	e.follower.Keep(t.Task, event)
}
