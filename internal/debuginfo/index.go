package debuginfo

import (
	"debug/dwarf"
	"sort"
)

// maxDepth bounds the nesting of entries, and so of inlined calls.
const maxDepth = 1024

// A unitIndex is what one pass over a unit's entries tells.
type unitIndex struct {
	functions spans[uint64] // to the offsets of entries
	scopes    []scope       // in the order of the unit
	bodies    map[uint64][]inlined
	starts    map[identity][]uint64 // see Bodies
}

// A scope is an entry whose name qualifies the functions in it.
type scope struct {
	start, end uint64
	parent     int // or -1
}

// An inlined is a call inside a function. Those inlined in it follow it.
type inlined struct {
	entry  Entry
	ranges [][2]uint64
	after  int // the first that is not inside it
}

func isScope(tag dwarf.Tag) bool {
	switch tag {
	case dwarf.TagNamespace, dwarf.TagClassType, dwarf.TagStructType, dwarf.TagUnionType, dwarf.TagSubprogram:
		return true
	}
	return false
}

// indexed goes through every entry: a function's code can be described at any depth, as a lambda's is.
func (u *Unit) indexed() *unitIndex {
	if u.index != nil {
		return u.index
	}
	index, d := &unitIndex{bodies: map[uint64][]inlined{}}, u.file.owner
	u.index = index
	if !d.spend(u.end - u.start) {
		return index
	}
	var ranges [][2]uint64
	var open []int // for each entry that the cursor is inside, the scope around that entry
	current := -1
	for c := u.cursor(u.first); c.more(); {
		start := c.at
		e := u.next(&c)
		if !e.Valid() {
			if len(open) <= 1 {
				break
			}
			if outer := open[len(open)-1]; outer != current {
				index.scopes[current].end, current = c.at, outer
			}
			open = open[:len(open)-1]
			continue
		}
		if e.Tag == dwarf.TagSubprogram && e.abbrev.hasCode {
			var work uint64
			ranges, work = e.appendRanges(ranges[:0])
			if !d.spend(work) {
				break
			}
			for _, r := range ranges {
				index.functions.add(r[0], r[1], start)
			}
		}
		if !e.abbrev.hasChildren {
			continue
		}
		open = append(open, current)
		if len(open) > maxDepth {
			u.damaged("the nesting")
			break
		}
		// Most entries with children are declarations of methods, which hold only parameters.
		if isScope(e.Tag) && (e.Tag != dwarf.TagSubprogram || !e.abbrev.isDeclaration) {
			index.scopes = append(index.scopes, scope{start: start, parent: current})
			current = len(index.scopes) - 1
		}
	}
	return index
}

// parent returns the namespace, type or function that e is declared in, if any.
func (e Entry) parent() Entry {
	scopes := e.Unit.indexed().scopes
	i := sort.Search(len(scopes), func(i int) bool { return scopes[i].start >= e.at }) - 1
	for ; i >= 0; i = scopes[i].parent {
		if scopes[i].end > e.at {
			if found := e.Unit.EntryAt(scopes[i].start); found != e {
				return found
			}
		}
	}
	return Entry{}
}

// FunctionAt returns the function whose code holds vaddr, if DWARF describes one.
func (d *Data) FunctionAt(vaddr uint64) Entry {
	if u := d.unitAt(vaddr); u != nil {
		return u.functionAt(vaddr)
	}
	return Entry{}
}

func (u *Unit) functionAt(vaddr uint64) Entry {
	if offset, ok := u.indexed().functions.find(vaddr); ok {
		return u.EntryAt(offset)
	}
	return Entry{}
}

// inlinedAt returns a function, then the calls inlined in it at vaddr, outermost first.
func (e Entry) inlinedAt(vaddr uint64) []Entry {
	bodies := e.Unit.indexed().bodies
	body, ok := bodies[e.at]
	if !ok {
		if c := e.inside(); e.abbrev.hasChildren {
			body = e.Unit.appendInlined(nil, &c, 0)
			e.Unit.file.owner.spend(c.at - e.at)
		}
		bodies[e.at] = body
	}
	chain := []Entry{e}
	for i, end := 0, len(body); i < end; {
		if call := &body[i]; covers(call.ranges, vaddr) {
			chain, i, end = append(chain, call.entry), i+1, call.after
		} else {
			i = call.after
		}
	}
	return chain
}

// appendInlined reads a list of children.
func (u *Unit) appendInlined(body []inlined, c *cursor, depth int) []inlined {
	for c.more() && depth < maxDepth && u.file.owner.budget > 0 {
		e := u.next(c)
		switch e.Tag {
		case 0:
			return body
		case dwarf.TagInlinedSubroutine:
			ranges, work := e.appendRanges(nil)
			u.file.owner.spend(work)
			at := len(body)
			body = append(body, inlined{entry: e, ranges: ranges})
			if e.abbrev.hasChildren {
				body = u.appendInlined(body, c, depth+1)
			}
			body[at].after = len(body)
		case dwarf.TagLexDwarfBlock, dwarf.TagTryDwarfBlock, dwarf.TagCatchDwarfBlock:
			if e.abbrev.hasChildren {
				body = u.appendInlined(body, c, depth+1)
			}
		default:
			e.skipChildren(c)
		}
	}
	c.fail()
	return body
}
