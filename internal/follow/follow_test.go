package follow

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A dawdler is so slow that each thread of a storm is back before the next has been served.
type dawdler struct {
	tracer *Tracer
	exited bool
}

func (*dawdler) Started(_, _ *Task) {}

func (d *dawdler) Stopped(t *Task, event tracee.Event) {
	if event.Kind == tracee.Signalled {
		time.Sleep(time.Millisecond)
	}
	d.tracer.Resume(t, event)
}

func (d *dawdler) Exited(t *Task, _ int) { d.exited = d.exited || t.TID == t.PID }

// dawdle follows a command to its end.
func dawdle(t *testing.T, slept func(*Task) time.Duration, command ...string) {
	child, err := launch.Start(command)
	if err != nil {
		t.Fatal(err)
	}
	var observer dawdler
	tracee.OnOwnThread(func(thread *tracee.Thread) {
		tracer := New(thread, &observer)
		observer.tracer, tracer.Slept = tracer, slept
		_, err = tracer.Add(child.PID, child.PID)
		child.Release()
		for deadline := time.Now().Add(20 * time.Second); err == nil && !observer.exited && time.Now().Before(deadline); {
			_, err = tracer.Serve(deadline)
		}
	})
	if !observer.exited {
		child.Wait()
		t.Errorf("the main thread never got to its end: %v", err)
	}
}

func TestAStormOfSignalsStarvesNoThread(t *testing.T) {
	dawdle(t, nil, testprog.C(t, "harm/unseen.c"), "storm")
}

func TestOurDelayDoesNotShortenAWait(t *testing.T) {
	slowly := func(*Task) time.Duration {
		start := time.Now()
		time.Sleep(50 * time.Millisecond)
		return time.Since(start)
	}
	path := filepath.Join(testprog.TempDir(t), "out")
	dawdle(t, slowly, "/bin/sh", "-c", `exec "$0" >"$1"`, testprog.C(t, "harm/ignoring.c"), path)
	if said, _ := os.ReadFile(path); strings.Count(string(said), "timed out") != 5 {
		t.Errorf("the waits ended so:\n%s", said)
	}
}
