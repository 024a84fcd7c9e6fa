package golang

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/snapshot"
)

// Go's locks do not record their holders. A goroutine that has deferred the Unlock is the
// holder, unless it has let go for a while and will lock again, as Cond.Wait does.

// holders is the goroutines that must act before one lock can be had.
type holders struct {
	writers, readers []snapshot.Node
	next             []snapshot.Node // the writer that waits for the readers, and keeps new ones out
}

// addHolders gives owners to the waits of the goroutines with these indexes, which are for locks.
func (l *lister) addHolders(waiters []int) {
	if len(waiters) == 0 {
		return
	}
	locks := map[uint64]*holders{}
	for _, i := range waiters {
		f := &l.found[i]
		if locks[f.objects[0]] == nil {
			locks[f.objects[0]] = &holders{}
		}
		if h := locks[f.objects[0]]; f.trace.blocker.kind == onReaders {
			h.next = append(h.next, l.list[i].Node())
		}
	}
	l.readUnlocks()
	for i := range l.found {
		f, node := &l.found[i], l.list[i].Node()
		for _, unlock := range f.unlocks {
			h := locks[unlock.lock]
			if h == nil || l.mayHaveLetGo(f, unlock) {
				continue
			}
			list := &h.writers
			if unlock.shared {
				list = &h.readers
			}
			if len(*list) == 0 || (*list)[len(*list)-1] != node {
				*list = append(*list, node)
			}
		}
	}
	for _, i := range waiters {
		f := &l.found[i]
		h := locks[f.objects[0]]
		// Two that both seem to have it were read at different moments, or else one of them has not.
		switch wait := l.list[i].Wait; {
		case f.trace.blocker.kind == onReaders:
			wait.Owners = h.readers
		case len(h.writers) == 1 && len(h.next) == 0:
			wait.Owners = h.writers
		case len(h.writers) == 0 && len(h.next) == 1:
			wait.Owners = h.next
		}
	}
}

// stackAndHeap reads a goroutine's stack from its copy, and the rest as it is now.
type stackAndHeap struct {
	stack *window
	heap  *remote.Cache
}

func (m stackAndHeap) Word(addr uint64) (uint64, bool) {
	if word, ok := m.stack.Word(addr); ok {
		return word, true
	}
	return m.heap.Word(addr)
}

// readUnlocks finds the pending unlocks of the parked goroutines, which takes a second reading of their stacks.
func (l *lister) readUnlocks() {
	memory := stackAndHeap{&l.stacks.window, remote.NewCache(l.target.Memory, l.arch)}
	stacks := make([]remote.Range, len(l.found))
	for i := range l.found {
		if f := &l.found[i]; f.trace.defers {
			stacks[i] = l.allow(f.g.inUse())
		}
	}
	l.reader.Each(stacks, func(i int, data []byte) {
		f := &l.found[i]
		l.stacks.follow(&f.g, data)
		unlocks := l.pendingUnlocks(&f.g, l.path, memory)
		if len(unlocks) == 0 {
			return
		}
		if now, still := l.hasNotRun(f.addr, &f.g); still && now.stack == f.g.stack {
			f.unlocks = unlocks
		}
	})
}

// mayHaveLetGo reports whether a goroutine may be without a lock whose Unlock it has deferred.
func (l *lister) mayHaveLetGo(f *goroutine, unlock pendingUnlock) bool {
	kind := f.trace.blocker.kind
	waitsForIt := kind.isLock() && slices.Contains(f.objects, unlock.lock)
	if kind == onCond && len(f.objects) > 0 {
		locker, ok := l.memory.Word(f.objects[0] + uint64(l.arch.WordSize))
		if !ok || locker == unlock.lock {
			return true
		}
	}
	innermost := true
	for i, at := range unlock.path {
		p := l.frameInfo(at.pc, at.exact)
		if p == nil {
			continue
		}
		l.callsAt(p)
		switch name := p.function(); {
		case name == "sync.(*Cond).Wait" && kind != onCond: // it has been woken, and is locking again
			return true
		case inSync(name), strings.HasPrefix(name, "runtime."):
			continue
		case waitsForIt && innermost && i == len(unlock.path)-1: // the defer may come before the Lock
			return true
		}
		innermost = false
		if calls := l.lockingOf(p); calls.unlocksBefore && (calls.locksAfter || waitsForIt) {
			return true
		}
	}
	return false
}

func inSync(function string) bool {
	return strings.HasPrefix(function, "sync.") || strings.HasPrefix(function, "internal/sync.")
}

// locking says whether a function has calls, on any lock, on the lines before and after some address.
type locking struct{ unlocksBefore, locksAfter bool }

// lockingOf searches a function's code. Where a call is inlined, that of its slow path is left.
func (r *Runtime) lockingOf(p *pcInfo) *locking {
	const maxCode = 1 << 20
	if p.locking != nil {
		return p.locking
	}
	p.locking = &locking{}
	m, here := p.module, r.callsAt(p)
	r.withFunction(m, p.addr, func(f function) {
		code := m.file(p.code.lo)
		if size := p.code.hi - p.code.lo; size > min(uint64(len(code)), maxCode) || !f.searching.Afford(int64(size)) {
			*p.locking = locking{true, true}
			return
		}
		for addr := p.code.lo; addr < p.code.hi; addr += f.quantum {
			target := flow.DirectCall(r.arch, code[addr-p.code.lo:], addr)
			callee, ok := f.find(target - m.text.lo)
			if !ok || callee.start != target-m.text.lo || !inSync(callee.name()) {
				continue
			}
			_, method, _ := strings.Cut(strings.ToLower(callee.name()), "mutex).")
			order := compareLines(f.calls(addr-m.text.lo), here)
			if strings.Contains(method, "unlock") {
				p.locking.unlocksBefore = p.locking.unlocksBefore || order <= 0
			} else if method != "" || strings.HasSuffix(callee.name(), "RWMutexR") {
				p.locking.locksAfter = p.locking.locksAfter || order > 0
			}
		}
	})
	return p.locking
}

// compareLines orders two addresses of one function by their lines, from the outermost call inwards.
func compareLines(a, b []call) int {
	for i, j := len(a)-1, len(b)-1; i >= 0 && j >= 0 && a[i].function == b[j].function; i, j = i-1, j-1 {
		if a[i].line != b[j].line {
			return a[i].line - b[j].line
		}
	}
	return 0
}
