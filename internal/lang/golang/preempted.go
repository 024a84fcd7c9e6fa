package golang

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
)

// StackTops visits the innermost bytes of each goroutine's stack, as it was when the goroutine last left it. One
// that was preempted has its pc there. The process must be stopped. It reports false if some could not be read.
func StackTops(p *lang.Process, size uint64, visit func([]byte)) bool {
	c := &copies{target: p}
	c.search()
	whole := len(c.runtimes) > 0
	for _, r := range c.runtimes {
		whole = r.load() && r.stackTops(size, visit) && whole
	}
	return whole
}

func (r *Runtime) stackTops(size uint64, visit func([]byte)) bool {
	all, err := r.allGoroutines()
	reader := remote.Batch{Memory: r.target.Memory}
	for _, addr := range all {
		g, ok := r.decodeG(reader.Read(remote.Range{Start: addr, End: addr + r.layout.g.size}))
		if !ok {
			return false
		}
		if g.alive() && g.stack.holds(g.sp) {
			visit(reader.Read(remote.Range{Start: g.sp, End: min(g.sp+size, g.stack.hi)}))
		}
	}
	return err == nil
}
