package python

import (
	"iter"
	"time"

	"github.com/fpstack/fpstack/internal/remote"
)

// namesLast is how long the threads' names are used before they are read again.
const namesLast = 100 * time.Millisecond

// threading is what is known of one interpreter's threading module.
type threading struct {
	modules uint64 // how many the interpreter had when it was last looked for
	active  uint64 // its dict of running threads; 0 if it is not imported

	names  map[uint64]string // by pthread_t
	main   string
	readAt time.Time
}

// threadName returns the name of a thread's threading.Thread, or "".
func (r *runtime) threadName(tid int) string {
	states := r.statesOf(tid)
	if len(states) == 0 {
		return ""
	}
	state := states[len(states)-1] // of the main interpreter, if it has one there
	known := r.threading[state.interpreter]
	_, listed := known.names[state.pthread]
	// A thread that Python has no name for must not have the list read for every sample.
	if age := time.Since(known.readAt); age > namesLast || !listed && age > time.Duration(len(known.names))*namesLast/1000 {
		known = r.threading.Put(state.interpreter, r.readThreading(state.interpreter, known))
	}
	if name, listed := known.names[state.pthread]; listed || r.process.PID != tid {
		return name
	}
	return known.main // gevent files it under the number of a greenlet
}

func (r *runtime) readThreading(interpreter uint64, before threading) threading {
	h := r.newHeap(remote.NewPages(r.process.Memory, r.process.Arch).Reader)
	t := threading{modules: h.length(h.modulesOf(interpreter)), active: before.active, names: map[uint64]string{}}
	if t.active == 0 && t.modules != before.modules {
		module := h.module(interpreter, "threading")
		t.active = h.attribute(module, "_active").addr
		if module.exists() && t.active == 0 {
			t.modules = 0 // it is still being imported
		}
	}
	for pthread, thread := range h.threadObjects(t.active) {
		t.names[pthread] = h.str(h.attribute(thread, "_name").addr)
		if thread.as("_MainThread") != nil {
			t.main = t.names[pthread]
		}
	}
	t.readAt = time.Now()
	return t
}

// threadObjects yields each running threading.Thread, with its pthread_t.
func (h *heap) threadObjects(active uint64) iter.Seq2[uint64, object] {
	return func(yield func(uint64, object) bool) {
		count := 0
		for key, value := range h.entries(h.at(active)) {
			count++
			pthread, ok := h.natural(h.at(key))
			if count > maxStates || ok && !yield(pthread, h.at(value)) {
				return
			}
		}
	}
}
