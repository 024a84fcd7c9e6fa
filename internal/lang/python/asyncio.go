package python

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// Whatever the event loop, its tasks are asyncio's. Up to 3.13 the module keeps weak references to them
// in a set. From 3.14 only those written in Python are there, and each thread has a list of the others.

const futureClass, taskClass = "_asyncio.Future", "_asyncio.Task"

// listAsyncio returns the addresses of an interpreter's tasks, some of which may have ended.
func (d *inspection) listAsyncio(l *look, interpreter uint64, module object) (tasks []uint64, complete bool) {
	complete = true
	for _, name := range [...]string{"_all_tasks", "_scheduled_tasks"} {
		set := l.attribute(l.attribute(module, name), "data")
		table, _ := l.Word(set.addr + l.set.table)
		for reference := range l.items(set) {
			if addr, ok := l.Follow(reference, l.head); ok {
				tasks = append(tasks, addr)
			}
		}
		// A set that has grown has freed the table that we read.
		now, _ := d.runtime.now.Word(set.addr + l.set.table)
		complete = complete && now == table
	}
	tasks = slices.AppendSeq(tasks, l.items(l.attribute(module, "_eager_tasks")))
	if l.version < v3_14 {
		return tasks, complete
	}
	offsets, published := d.runtime.asyncioOffsets()
	if !published {
		return tasks, false
	}
	heads := []uint64{interpreter + offsets.interpreterTasks} // those of threads that have ended
	for _, states := range d.runtime.threads.states {
		for _, s := range states {
			if s.interpreter == interpreter {
				heads = append(heads, s.addr+offsets.threadTasks)
			}
		}
	}
	slices.Sort(heads)
	for _, head := range heads {
		walked := l.walkList(head, nil, func(node uint64) { tasks = append(tasks, node-offsets.node) })
		// The state of a thread that has ended since may be anything now.
		complete = complete && (walked || head != interpreter+offsets.interpreterTasks && !d.runtime.threads.stillHas(head-offsets.threadTasks))
	}
	return tasks, complete
}

// asyncioOffsets is what the _asyncio module publishes from 3.14.
type asyncioOffsets struct{ node, interpreterTasks, threadTasks uint64 }

func (r *runtime) asyncioOffsets() (asyncioOffsets, bool) {
	const section, size = ".AsyncioDebug", 13 * 8
	images := []*symbols.Image{r.image}
	for _, m := range r.process.Space.Map() {
		if m.Perm&vmem.Exec != 0 && strings.HasPrefix(path.Base(m.Path), "_asyncio.") {
			images = append(images, r.process.Space.Find(m.Start))
		}
	}
	for _, image := range images {
		if image == nil {
			continue
		}
		if data, _ := image.Section(section); len(data) >= size {
			s := remote.Struct{Data: data, Arch: r.process.Arch}
			return asyncioOffsets{node: s.Word(6 * 8), interpreterTasks: s.Word(8 * 8), threadTasks: s.Word(12 * 8)}, true
		}
	}
	return asyncioOffsets{}, false
}

// isPending reports whether o is an asyncio future, or a task, that is not done.
func (h *heap) isPending(o object) bool {
	future := o.as(futureClass)
	if future == nil {
		state := h.attribute(o, "_state") // one written in Python has its class's until it is done
		return o.as("Future") != nil && (!state.exists() || h.strIs(state.addr, "PENDING"))
	}
	// The fields have moved within a series, but the size of the structure tells how.
	const withoutTraceback = 144
	offset := h.head + 72
	if h.version >= v3_13 {
		offset = future.basicSize - 8
	} else if future.basicSize == withoutTraceback {
		offset -= 8
	}
	state, ok := h.Uint32(o.addr + offset)
	return ok && state == 0
}

// taskFields returns the future that a task waits for, its coroutine, its name and its loop.
func (h *heap) taskFields(o object) (waiter, coroutine, name, loop object) {
	if o.as(taskClass) == nil || o.as(futureClass) == nil {
		return h.attribute(o, "_fut_waiter"), h.attribute(o, "_coro"), h.attribute(o, "_name"), h.attribute(o, "_loop")
	}
	first := o.as(futureClass).basicSize + since[uint64](h.version, 0, 0, 0, 0, 8)
	return h.field(o, first), h.field(o, first+8), h.field(o, first+16), h.field(o, h.head)
}

func (d *inspection) readAsyncio(t *task) bool {
	l := t.look
	waiter, coroutine, name, loop := l.taskFields(t.object)
	if !coroutine.isSet() || !l.isPending(t.object) {
		return false
	}
	t.loop, t.Name = loop, l.str(name.addr)
	if number, unnamed := l.natural(name); unnamed { // from 3.12, until something asks for the name
		t.Name = "Task-" + strconv.FormatUint(number, 10)
	}
	if number, generated := strings.CutPrefix(t.Name, "Task-"); generated {
		t.ID, _ = strconv.ParseUint(number, 10, 53)
	}
	frames, state, whole := l.awaitChain(coroutine)
	t.frames, t.executing, t.State = frames, state == executing, "ready"
	switch {
	case t.executing:
		d.readRunning(t)
	case l.isPending(waiter):
		t.waiter, t.State = waiter, "waiting"
	}
	if !whole {
		t.End = "too deep"
	}
	return true
}

// readRunning finds the frames of a task that is executing: those of its thread, down to the task's own coroutine.
func (d *inspection) readRunning(t *task) {
	root := t.frames[0]
	t.State, t.frames[0].offset = "running", noLine
	on, captured := d.running[root.addr]
	if !captured {
		t.End = "its thread was not seen running it"
		return
	}
	t.TID = on.thread.TID
	live := t.look.stack(d.runtime.threads.of(t.TID))
	if i := slices.IndexFunc(live, func(f frame) bool { return f.addr == root.addr }); i >= 0 {
		t.frames = live[:i+1]
	}
	outside := on.outside
	for i, f := range slices.Backward(on.thread.Frames) {
		if f.Lang != stack.Python || f.Function == unknownCall.Calls[0].Function {
			continue
		}
		if outside == 0 && f.Function == root.code.function {
			t.Frames = on.thread.Frames[:i+1]
		}
		outside--
	}
}
