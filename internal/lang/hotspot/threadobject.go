package hotspot

import "time"

const threadClass = "java.lang.Thread"

// threadObject returns a thread's java.lang.Thread.
func (v *vm) threadObject(t *javaThread) (object, bool) {
	return v.heap.root(t.object, v.layout.javaThread.objectIsHandle)
}

// runningObject returns the java.lang.Thread whose code a thread runs: a mounted virtual thread, or its own.
func (v *vm) runningObject(t *javaThread) (object, bool) {
	if t.vthread != 0 {
		return v.heap.root(t.vthread, true)
	}
	return v.threadObject(t)
}

func (v *vm) nameOfThread(thread object) (string, bool) {
	name, ok := v.heap.follow(thread, member{threadClass, "name"})
	if !ok {
		return "", false
	}
	return v.heap.text(name)
}

func (v *vm) threadName(listed *javaThread) (string, bool) {
	t, ok := v.currentThread(listed)
	if !ok {
		return "", false
	}
	thread, ok := v.threadObject(&t)
	if !ok {
		return "", false
	}
	return v.nameOfThread(thread)
}

// ThreadName implements [lang.Runtime].
func (r *runtime) ThreadName(tid int) string {
	const ageOfFirst = 100 * time.Millisecond
	if !r.started() {
		return ""
	}
	v := r.vm
	first := v.threads.byID == nil
	listed := v.listedThread(tid)
	if first { // a dump asks for them all
		r.firstNames, _ = atOnce(&v.heap, v.listedNames)
		r.firstNamesAt = time.Now()
	}
	if listed == nil {
		return ""
	}
	if name, ok := r.firstNames[listed.localID]; ok && time.Since(r.firstNamesAt) < ageOfFirst {
		return r.names.Put(tid, name)
	}
	if name, _, steady := tryAtOnce(&v.heap, func() (string, bool) { return v.threadName(listed) }); steady {
		return r.names.Put(tid, name)
	}
	return r.names[tid] // so that a collection does not split a thread's samples
}

// listedNames reads those of a list that has just been made, by local ID.
func (v *vm) listedNames() (map[int]string, bool) {
	const most = 1024
	names := map[int]string{}
	for i := range v.threads.all[:min(len(v.threads.all), most)] {
		t := &v.threads.all[i]
		thread, _ := v.heap.object(v.threadObjectNow(t)) // nothing has no name
		if name, ok := v.nameOfThread(thread); ok {
			names[t.localID] = name
		}
	}
	return names, true
}

// threadObjectNow is the address of threadObject, for a JavaThread that was read before the last collection.
func (v *vm) threadObjectNow(t *javaThread) (uint64, bool) {
	l, root := &v.layout.javaThread, t.object
	if !l.objectIsHandle {
		root, _ = l.object.read(v.memory.Reader, t.addr) // null is no object
	}
	return v.heap.rootAddress(root, l.objectIsHandle)
}
