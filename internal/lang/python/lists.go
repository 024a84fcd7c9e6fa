package python

import "slices"

// maxListed bounds a walk through one of the interpreter's circular lists.
const maxListed = 1 << 23

// walkList visits each node of a circular list whose nodes start with the next and the previous one.
// It reports whether it came back to the head, and not to the head of another list.
//
// The program changes the list meanwhile. Where two nodes disagree, it reads them anew from the node before.
func (l *look) walkList(head uint64, otherHeads []uint64, visit func(node uint64)) bool {
	const flags, mostRepairs, repairEffort = 3, 1 << 12, 256
	trail := []uint64{head}
	for repairs := 0; repairs < mostRepairs && len(trail) < maxListed && l.effort > 0; l.effort-- {
		node := trail[len(trail)-1]
		next, _ := l.Word(node)
		next &^= flags
		previous, _ := l.Word(next + 8)
		switch {
		case previous&^flags != node:
			repairs++
			l.effort -= repairEffort
			trail = trail[:max(len(trail)-1, 1)]
			for _, addr := range [...]uint64{next, node, trail[len(trail)-1]} {
				l.pages.Forget(addr)
			}
		case next == head || slices.Contains(otherHeads, next):
			return next == head
		default:
			visit(next)
			trail = append(trail, next)
		}
	}
	return false
}
