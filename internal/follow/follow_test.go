package follow

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A dawdler is so slow that each thread of a storm is back before the next has been served.
type dawdler struct {
	bystander
	exited bool
}

func (*dawdler) Signalled(*Task, unix.Signal) { time.Sleep(time.Millisecond) }

func (d *dawdler) Exited(t *Task, _ int) { d.exited = d.exited || t.TID == t.PID }

func TestAStormOfSignalsStarvesNoThread(t *testing.T) {
	child, err := launch.Start([]string{testprog.C(t, "harm/unseen.c"), "storm"})
	if err != nil {
		t.Fatal(err)
	}
	var observer dawdler
	tracee.OnOwnThread(func(thread *tracee.Thread) {
		tracer := New(thread, &observer)
		err = tracer.Add(child.PID, child.PID)
		child.Release()
		for deadline := time.Now().Add(20 * time.Second); err == nil && !observer.exited && time.Now().Before(deadline); {
			_, err = tracer.Serve(deadline)
		}
	})
	if !observer.exited {
		child.Wait()
		t.Errorf("the main thread never got its turn: %v", err)
	}
}
