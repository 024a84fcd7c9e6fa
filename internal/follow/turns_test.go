package follow

import (
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A counter counts the threads of one process.
type counter struct {
	tracer          *Tracer
	pid             int
	started, exited int
}

func (c *counter) Started(t, _ *Task) {
	if t.PID == c.pid && t.Parent == 0 {
		c.started++
	}
}

func (c *counter) Stopped(t *Task, event tracee.Event) { c.tracer.Resume(t, event) }

func (c *counter) Exited(*Task, int) { c.exited++ }

func TestAmongManyThreadsNoneIsOverlooked(t *testing.T) {
	testprog.Slow(t)
	const threads = 402
	child, err := launch.Start([]string{testprog.C(t, "harm/crowd.c")})
	if err != nil {
		t.Fatal(err)
	}
	c := counter{pid: child.PID}
	tracee.OnOwnThread(func(thread *tracee.Thread) {
		c.tracer = New(thread, &c)
		c.tracer.Spins = true
		_, err = c.tracer.Add(child.PID, child.PID)
		child.Release()
		for deadline := time.Now().Add(time.Minute); err == nil && c.tracer.Count() > 0 && time.Now().Before(deadline); {
			_, err = c.tracer.Serve(deadline)
		}
	})
	if c.started != threads || c.exited != threads+1 {
		child.Wait()
		t.Errorf("of %d threads and the main one, %d started and %d exited: %v", threads, c.started, c.exited, err)
	}
}
