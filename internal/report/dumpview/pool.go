package dumpview

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/stack"
)

// queues opens a dump of a pool with the file locks that several of its processes wait for, and what each holder is doing.
// Those are otherwise far apart on the page. A finding says the same of a lock that will never be released.
func (v *view) queues() {
	var waits phrases
	for i := range v.dump.Processes {
		p := &v.dump.Processes[i]
		if len(p.Findings) > 0 {
			return
		}
		for _, t := range p.Threads {
			if w := t.Wait; w != nil && w.Kind == stack.WaitFileLock && w.Owner != p.PID && v.thread(w.Owner) != nil {
				waits.add(strconv.Itoa(t.TID), printable.Text(w.String()), w)
			}
		}
	}
	queues := slices.DeleteFunc(waits.list, func(p *phrase) bool { return len(p.ids) < 2 })
	slices.SortStableFunc(queues, func(a, b *phrase) int { return len(b.ids) - len(a.ids) })
	for _, queue := range queues[:v.limit(len(queues), maxListed/2)] {
		holder := v.thread(queue.wait.Owner)
		v.line()
		v.line(v.paint(notice, typeset.Count(len(queue.ids))+" threads are "+queue.text))
		v.line("  ", strconv.Itoa(holder.TID), prefixed(" ", threadName(holder)), prefixed("  ", v.culprit(holder.Frames)),
			"  ", cmp.Or(printable.Text(holder.Activity), activity(holder)))
	}
}

// withoutStartup returns a thread's frames. In the dump of a pool it leaves out those with which the C library starts every program.
func (v *view) withoutStartup(t *stack.Thread) []stack.Frame {
	const smallestPool = 8
	frames := t.Frames
	if v.Full || len(v.dump.Processes) < smallestPool || t.End != stack.Root {
		return frames
	}
	for len(frames) > 1 {
		if name := frames[len(frames)-1].Function; name != "_start" && !hasPrefix(name, "__libc_start_") {
			break
		}
		frames = frames[:len(frames)-1]
	}
	return frames
}
