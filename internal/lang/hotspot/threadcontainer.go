package hotspot

import "fmt"

// The VM has no list of virtual threads. The JDK keeps each in the set of a ThreadContainer: that of
// its executor or its scope, or else the root's. Every such set is the keys of a ConcurrentHashMap.

// maxVirtualThreads bounds those of a dump.
const maxVirtualThreads = 1 << 18

// virtualThreads is where they were after one collection, and before the next.
type virtualThreads struct {
	vm         *vm
	klass      *klass // nil if the program has made none
	containers *klass
	states     map[uint64]string

	listedIn gcState
	listings int
	listing
}

type listing struct {
	byID map[uint64]object
	// lockers is the IDs of unmounted ones, by the objects that they have locked with no monitor.
	lockers map[uint64]uint64
}

func (l *virtualThreads) open(v *vm) {
	v.expire()
	l.vm, l.klass = v, v.virtualThreadKlass()
	if l.klass == nil {
		return
	}
	l.containers = v.classBeside(l.klass, "jdk.internal.vm.ThreadContainers")
	l.states, _ = inDump(&v.heap, l.readStates)
	v.openContinuations()
	l.refresh()
}

// readStates reads VirtualThread's constants, whose values change from one JDK to the next.
func (l *virtualThreads) readStates() (map[uint64]string, bool) {
	states := map[uint64]string{}
	mirror, found := l.vm.heap.statics(l.klass)
	for _, name := range [...]string{"NEW", "STARTED", "PARKED", "TIMED_PARKED", "BLOCKED", "WAIT", "TIMED_WAIT", "TERMINATED"} {
		if value, ok := l.vm.heap.number(mirror, member{virtualThreadClass, name}, 4); found && ok {
			states[value] = name
		}
	}
	return states, found
}

func (l *virtualThreads) stateOf(thread object) string {
	state, ok := l.vm.heap.number(thread, member{virtualThreadClass, "state"}, 4)
	if !ok {
		return ""
	}
	return l.states[state]
}

func (l *virtualThreads) has(id uint64) bool {
	_, ok := l.byID[id]
	return ok
}

func (l *virtualThreads) isCurrent() bool {
	return l.byID != nil && l.vm.heap.state(l.vm.now) == l.listedIn
}

// refresh lists them anew if they may have moved, and reports whether the list is good now.
func (l *virtualThreads) refresh() bool {
	const mostListings = 32
	if l.klass == nil || l.isCurrent() {
		return l.klass != nil
	}
	l.listings++
	if l.listings > mostListings {
		return false
	}
	var state gcState
	fresh, ok := inDump(&l.vm.heap, func() (listing, bool) {
		state = l.vm.heap.state(l.vm.now)
		return l.list(), true
	})
	if ok {
		l.listing, l.listedIn = fresh, state
	}
	return ok
}

func (l *virtualThreads) list() listing {
	const flock, scope = "jdk.internal.misc.ThreadFlock", "jdk.internal.vm.StackableScope"
	const root = "jdk.internal.vm.ThreadContainers$RootContainer$TrackingRootContainer"
	v, h := l.vm, &l.vm.heap
	found := listing{map[uint64]object{}, map[uint64]uint64{}}
	var sets []object
	addSet := func(set object, ok bool) {
		if ok && len(sets) < maxVirtualThreads {
			sets = append(sets, set)
		}
	}
	addContainer := func(c object) {
		addSet(h.follow(c, member{"java.util.concurrent.ThreadPerTaskExecutor", "threads"}))
		addSet(h.follow(c, member{"jdk.internal.vm.SharedThreadContainer", "virtualThreads"}))
		addSet(h.follow(c, member{flock + "$ThreadContainerImpl", "flock"}, member{flock, "threads"}))
	}
	addThread := func(thread object) {
		id, ok := h.number(thread, threadID, word)
		if _, seen := found.byID[id]; !ok || seen || len(found.byID) == maxVirtualThreads {
			return
		}
		if h.isA(thread, virtualThreadClass) {
			found.byID[id] = thread
			l.addLocks(found.lockers, id, thread)
		}
		const deepest = 256
		s, ok := h.follow(thread, member{threadClass, "headStackableScopes"})
		for depth := 0; ok && depth < deepest; depth++ {
			addContainer(s)
			s, ok = h.follow(s, member{scope, "previous"})
		}
	}
	if statics, ok := h.statics(l.containers); ok {
		if container, ok := h.follow(statics, member{l.containers.name, "ROOT_CONTAINER"}); ok {
			ofRoot, _ := h.statics(container.klass) // nothing has no set
			addSet(h.follow(ofRoot, member{root, "VTHREADS"}))
		}
		registry, _ := h.follow(statics, member{l.containers.name, "CONTAINER_REGISTRY"})
		h.eachKey(registry, func(weak object) {
			if container, ok := h.follow(weak, member{"java.lang.ref.Reference", "referent"}); ok {
				addContainer(container)
			}
		})
	}
	for i := range v.threads.all {
		for _, read := range [...]func(*javaThread) (object, bool){v.threadObject, v.runningObject} {
			if thread, ok := read(&v.threads.all[i]); ok {
				addThread(thread)
			}
		}
	}
	for i := 0; i < len(sets) && len(found.byID) < maxVirtualThreads; i++ {
		h.eachKey(sets[i], func(thread object) {
			if h.isA(thread, virtualThreadClass) {
				addThread(thread)
			}
		})
	}
	if len(found.byID) == maxVirtualThreads {
		v.process.Warn(fmt.Sprintf("only %d of its virtual threads are shown", maxVirtualThreads))
	}
	return found
}

// addLocks reads the LockStack that a virtual thread has left at the base of its chunk.
func (l *virtualThreads) addLocks(lockers map[uint64]uint64, id uint64, thread object) {
	const hasBitmap = 1 << 4 // a collector has been through the chunk, and has compressed its oops
	v, h := l.vm, &l.vm.heap
	if !v.layout.javaThread.ownerID.exists() || v.continuations == nil {
		return
	}
	chunk, _ := h.follow(thread, member{virtualThreadClass, "cont"}, member{continuationClass, "tail"}) // nothing has no locks
	count, _ := h.number(chunk, member{stackChunkClass, "lockStackSize"}, 1)
	for i := range count {
		load := h.loadRoot
		if flags, _ := h.number(chunk, member{stackChunkClass, "flags"}, 1); flags&hasBitmap != 0 {
			load = h.load
		}
		if addr, ok := load(v.memory.Reader, chunk.addr+v.continuations.base+i*word); ok {
			lockers[addr] = id
		}
	}
}

// eachKey visits those of a set that ConcurrentHashMap.newKeySet has made.
func (h *heap) eachKey(set object, visit func(object)) {
	const class, longestChain = "java.util.concurrent.ConcurrentHashMap", 1 << 10
	owner, _ := h.follow(set, member{class + "$CollectionView", "map"}) // nothing has no table
	// While it grows, some of its keys are in the next table.
	for _, name := range [...]string{"table", "nextTable"} {
		table, ok := h.follow(owner, member{class, name})
		if !ok {
			continue
		}
		start, count, size, ok := h.elements(table)
		count = min(count, 16*maxVirtualThreads)
		for i := uint64(0); ok && i < count; i++ {
			node, more := h.object(h.load(h.vm.memory.Reader, start+i*size))
			if first, isTree := h.follow(node, member{class + "$TreeBin", "first"}); isTree {
				node = first
			}
			for n := 0; more && n < longestChain; n++ {
				if !h.vm.searching.Afford(1 << 10) {
					return
				}
				if key, ok := h.follow(node, member{class + "$Node", "key"}); ok {
					visit(key)
				}
				node, more = h.follow(node, member{class + "$Node", "next"})
			}
		}
	}
}
