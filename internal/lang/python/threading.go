package python

import (
	"iter"
	"time"
)

// modules is the addresses of those that we read. One that is not imported is 0.
type modules struct {
	count                    uint64 // of all that the interpreter had then
	main, threading, asyncio uint64
}

// modulesOf searches an interpreter's sys.modules, unless that is as it was.
func (r *runtime) modulesOf(interpreter uint64) modules {
	const longest = uint64(len("asyncio.tasks"))
	h := r.quickLook()
	all := h.pointedToBy(interpreter + h.interpreter.modules)
	m := modules{count: h.length(all)}
	if known := r.modules[interpreter]; known.count == m.count {
		return known
	}
	for key, module := range h.entries(all) {
		switch name, _ := h.rawText(key, longest+1); string(name.data) {
		case "__main__":
			m.main = module
		case "threading":
			m.threading = module
		case "asyncio.tasks":
			m.asyncio = module
		}
	}
	return r.modules.Put(interpreter, m)
}

// namesLast is how long the threads' names are used before they are read again.
const namesLast = 100 * time.Millisecond

// threading is what is known of one interpreter's threading module.
type threading struct {
	active uint64            // its dict of running threads; 0 if it is not imported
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
	t := threading{active: before.active, names: map[uint64]string{}}
	h := r.quickLook()
	if t.active == 0 {
		t.active = h.attribute(h.at(r.modulesOf(interpreter).threading), "_active").addr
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
