package ruby

import (
	"fmt"
	"iter"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
)

const (
	maxThreads = 1 << 16
	// Reading the list takes at most one part in this many of our time: for a thread that
	// may just be a native one, and for a thread that is plainly running Ruby.
	idleShare, urgentShare = 20, 2
)

// A thread is one rb_thread_t.
type thread struct {
	addr, ractor uint64
	tid          int // as the target sees it; 0 for one that has no native thread now
}

// A threadList finds the Ruby thread of a native one.
type threadList struct {
	*vm
	process *lang.Process
	memory  remote.Reader

	all     []thread
	ractors int
	byTID   map[int]thread
	localID lang.Cache[int, int]
	// heir is the TID that was found running the main thread. After a fork, older Rubies still give the parent's.
	heir   int
	readAt time.Time
	cost   time.Duration
}

// of returns a thread as it was last listed. It opens no file, so it is safe while a thread is held.
func (l *threadList) of(tid int) (thread, bool) {
	t, ok := l.byTID[l.localID[tid]]
	return t, ok
}

// meet readies of for a thread.
func (l *threadList) meet(tid int) {
	if _, met := l.localID[tid]; met {
		return
	}
	l.localID.Put(tid, l.process.LocalID(tid))
	if _, ok := l.of(tid); !ok {
		l.refresh(idleShare)
	}
}

// refresh reads the list again, unless that would take more than its share of time.
func (l *threadList) refresh(share time.Duration) {
	const negligible = 100 * time.Microsecond
	start := time.Now()
	if l.byTID != nil && (l.process.PID == 0 || l.cost > negligible && start.Sub(l.readAt) < share*l.cost) {
		return
	}
	l.read()
	// The cost is reckoned, not timed, so that being descheduled does not hold off the next reading.
	l.readAt, l.cost = start, time.Duration(len(l.all))*3*time.Microsecond
}

// members yields the nodes of a circular list. The target may be changing it.
func members(memory remote.Reader, head uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		seen := map[uint64]bool{head: true}
		for node, ok := memory.Follow(head, 0); ok && !seen[node] && len(seen) <= maxThreads; node, ok = memory.Follow(node, 0) {
			seen[node] = true
			if !yield(node) {
				return
			}
		}
	}
}

func (l *threadList) read() {
	l.all, l.ractors, l.byTID = l.all[:0], 0, map[int]thread{}
	main, _ := l.memory.Word(l.addr + vmMainThread)
	for node := range members(l.memory, l.addr+vmRactors) {
		l.ractors++
		for addr := range members(l.memory, node-l.ractorNode+l.ractorThreads) {
			t, ok := l.threadAt(addr)
			if !ok {
				break
			}
			if len(l.all) == maxThreads {
				l.process.Warn(fmt.Sprintf("Ruby has more than %d threads, so some show only native frames", maxThreads))
				return
			}
			if addr == main && l.heir != 0 {
				t.tid = l.heir
			}
			l.all = append(l.all, t)
			if t.tid != 0 {
				l.byTID[t.tid] = t
			}
		}
	}
}

func (l *threadList) threadAt(addr uint64) (thread, bool) {
	data, ok := l.memory.Struct(addr, l.queue)
	if !ok || data.Word(threadVM) != l.addr {
		return thread{}, false
	}
	t := thread{addr: addr, ractor: data.Word(threadRactor)}
	if l.series == v3_1 {
		t.tid = int(data.Uint32(l.nativeTID))
	} else if tid, ok := l.memory.Uint32(data.Word(threadNative) + l.nativeTID); ok {
		t.tid = int(tid)
	}
	return t, true
}

// inherit makes tid the main thread's, if the TID that Ruby has for that cannot be true.
func (l *threadList) inherit(tid int) {
	if l.process.PID != 0 && tid != l.process.PID || l.process.PID == 0 && l.heir != 0 {
		return
	}
	l.heir = l.localID[tid]
	l.read()
}

// ThreadName implements [lang.Runtime].
func (r *runtime) ThreadName(tid int) string {
	if !r.started() {
		return ""
	}
	r.threads.meet(tid)
	t, listed := r.threads.of(tid)
	if now, ok := r.threads.threadAt(t.addr); !listed || !ok || now.tid != t.tid && t.tid != r.threads.heir {
		return ""
	}
	return r.nameOf(t)
}

func (r *runtime) nameOf(t thread) string {
	h := heap{vm: r.vm, Reader: r.now}
	value, _ := h.Word(t.addr + r.vm.queue + r.threadName)
	name, _ := h.text(value)
	return name
}
