package python

import (
	"cmp"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/unwind"
)

// maxTasks bounds the tasks and greenlets of one process.
const maxTasks = 1 << 20

// A task is one asyncio task or one greenlet.
type task struct {
	snapshot.Task
	look      *look // in which it was found to be as it is here
	object    object
	frames    []frame // innermost first
	executing bool

	// These are for asyncio.
	loop, waiter object  // the future that it waits for is unset if it is ready to run
	awaits       []*task // those whose end it waits for
	cancels      bool    // it passes a cancellation on to them
}

// A runningFrame is the frame of a coroutine that a thread was running when it was captured.
type runningFrame struct {
	thread  *snapshot.Thread
	outside int // the Python calls that lie outside it
}

func (t *task) equals(other *task) bool {
	return t.executing == other.executing && t.waiter.addr == other.waiter.addr && t.Name == other.Name &&
		slices.EqualFunc(t.frames, other.frames, func(a, b frame) bool {
			return a.addr == b.addr && a.code == b.code && a.offset == b.offset
		})
}

// readTask reports false if there is no such task at addr, or it has ended.
func (d *inspection) readTask(l *look, kind stack.TaskKind, addr uint64) (*task, bool) {
	t := &task{Task: snapshot.Task{Kind: kind, End: stack.Root}, look: l, object: l.at(addr)}
	if kind == stack.KindGreenlet {
		return t, l.readGreenlet(t)
	}
	return t, d.readAsyncio(t)
}

// findTasks lists the tasks of each interpreter.
func (d *inspection) findTasks() {
	for _, interpreter := range d.runtime.threads.interpreters {
		if module := d.at(d.runtime.modulesOf(interpreter).asyncio); module.exists() {
			d.addTasks(stack.KindAsyncio, func(l *look) ([]uint64, bool) { return d.listAsyncio(l, interpreter, module) })
		}
		if len(d.runtime.greenlets.code) > 0 {
			d.addTasks(stack.KindGreenlet, func(l *look) ([]uint64, bool) { return d.listGreenlets(l, interpreter) })
		}
	}
	numberTasks(d.tasks)
}

// addTasks reads the tasks of one kind. list reports false if it may have missed some.
func (d *inspection) addTasks(kind stack.TaskKind, list func(*look) ([]uint64, bool)) {
	const tries = 3
	var addresses []uint64
	var l *look
	complete := false
	for try := 0; try < tries && !complete; try++ {
		l = d.anew()
		addresses, complete = list(l)
	}
	if !complete {
		d.runtime.process.Warn("the list of " + kind.Noun() + "s is damaged or kept changing, so some may be missing")
	}
	if len(addresses) > maxTasks {
		d.runtime.process.Warn("it has over a million " + kind.Noun() + "s, of which the rest are left out")
		addresses = addresses[:maxTasks]
	}
	if kind == stack.KindGreenlet {
		l = d.anew() // the whole heap need not be kept, or compared
	}
	var tasks []*task
	for _, addr := range addresses {
		if t, ok := d.readTask(l, kind, addr); ok && d.taskAt[addr] == nil {
			tasks, d.taskAt[addr] = append(tasks, t), t
		}
	}
	if d.process.Live() && !l.pages.Unchanged() {
		d.settle(tasks)
	}
	for _, t := range tasks {
		if d.taskAt[t.object.addr] != nil {
			d.tasks = append(d.tasks, t)
		}
	}
}

// settle reads tasks again, until each is the same twice running. The program was not stopped,
// so a single reading may have followed a pointer into memory that has since gone to another task.
func (d *inspection) settle(tasks []*task) {
	const rounds = 4
	for range rounds {
		l := d.anew()
		var changed []*task
		for _, t := range tasks {
			switch now, alive := d.readTask(l, t.Kind, t.object.addr); {
			case !alive:
				delete(d.taskAt, t.object.addr)
			case !now.equals(t):
				*t = *now
				changed = append(changed, t)
			}
		}
		tasks = changed
	}
	for _, t := range tasks {
		t.Moved, t.frames, t.waiter = true, nil, object{}
	}
}

// numberTasks gives each task its ID. One that asyncio has called Task-7 keeps the 7.
func numberTasks(tasks []*task) {
	taken := map[snapshot.Node]bool{}
	var highest uint64
	for _, t := range tasks {
		if taken[t.Node()] {
			t.ID = 0
		}
		taken[t.Node()], highest = true, max(highest, t.ID)
	}
	unnumbered := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.ID != 0 })
	slices.SortStableFunc(unnumbered, func(a, b *task) int { return cmp.Compare(a.Name, b.Name) })
	for i, t := range unnumbered {
		t.ID = highest + 1 + uint64(i)
	}
	slices.SortFunc(tasks, byID)
}

func byID(a, b *task) int { return cmp.Compare(a.ID, b.ID) }

// publishTasks names the tasks' frames, and adds the tasks to the dump.
func (d *inspection) publishTasks() {
	var frames lang.TaskFrames
	var chain []*lang.Site
	d.process.Tasks = slices.Grow(d.process.Tasks, len(d.tasks))
	for _, t := range d.tasks {
		chain = chain[:0]
		for i := range t.frames {
			if site := t.look.siteOf(&t.frames[i]); site != nil {
				chain = append(chain, site)
			}
		}
		if t.Frames == nil {
			shared, fit := frames.Of(chain)
			t.Frames = shared
			if !fit {
				t.End = unwind.TooDeep.String()
			}
			d.addValues(t)
		}
		if t.Moved {
			t.End = "it kept moving"
		}
		d.process.Tasks = append(d.process.Tasks, t.Task)
	}
}

// addValues gives a suspended task its own frames, with their variables.
func (d *inspection) addValues(t *task) {
	want := d.runtime.process.Wanted
	if !want.Args && !want.Locals || len(t.Frames) != len(t.frames) {
		return
	}
	t.Frames = slices.Clone(t.Frames)
	for i, v := range t.look.valuesOf(t.frames, want, false) {
		t.Frames[i].Args, t.Frames[i].Locals = v.args, v.locals
	}
}
