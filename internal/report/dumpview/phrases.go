package dumpview

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/stack"
)

// phrases collects what is said of each member of a group, such as what it waits for.
type phrases struct {
	list    []*phrase
	byKey   map[phraseKey]*phrase
	members int
}

type phraseKey struct {
	text string
	lock stack.Hex // two locks may have one name
}

type phrase struct {
	phraseKey
	wait *stack.Wait // of the first member; may be nil
	ids  []string
}

func (p *phrases) add(id, text string, wait *stack.Wait) *phrase {
	key := phraseKey{text: text}
	if isLock(wait) {
		key.lock = wait.Address
	}
	if p.byKey == nil {
		p.byKey = map[phraseKey]*phrase{}
	}
	if p.byKey[key] == nil {
		p.byKey[key] = &phrase{phraseKey: key, wait: wait}
		p.list = append(p.list, p.byKey[key])
	}
	p.byKey[key].ids = append(p.byKey[key].ids, id)
	p.members++
	return p.byKey[key]
}

// isLock reports whether a wait is, or may be, for a lock.
func isLock(w *stack.Wait) bool {
	return w != nil && slices.Contains([]stack.WaitKind{"", stack.WaitMutex, stack.WaitRWLock, stack.WaitFileLock, stack.WaitFutex}, w.Kind)
}

// summarise says what a group of some size waits for: in one phrase for all, or else in a line for each wait.
func (v *view) summarise(waits *phrases, size int) (common string, each []string) {
	if len(waits.list) == 0 {
		return "", nil
	}
	first := waits.list[0].text
	pattern := withoutNumbers(first)
	alike, locks := !v.Full && waits.members == size, false
	for _, p := range waits.list {
		alike = alike && !waitsForLock(p.wait) && withoutNumbers(p.text) == pattern
		locks = locks || isLock(p.wait)
	}
	switch {
	case len(waits.list) == 1 && waits.members == size:
		return first, nil
	case alike && !locks:
		return first + ", or the like", nil
	case alike && len(waits.list) == size && size > maxListed: // a pool of idle workers
		return first + ", and each of the others for one of its own", nil
	}
	return "", v.listPhrases(waits, "other waits")
}

// remarks gives lines on the members of a group of some size, such as their labels.
func (v *view) remarks(remarks *phrases, size int, noun string) []string {
	if len(remarks.list) == 1 && remarks.members == size {
		return []string{v.paint(faint, noun+": ") + remarks.list[0].text}
	}
	return v.listPhrases(remarks, "more")
}

// listPhrases gives a line to each of the most common phrases.
func (v *view) listPhrases(all *phrases, others string) (lines []string) {
	slices.SortStableFunc(all.list, func(a, b *phrase) int { return len(b.ids) - len(a.ids) })
	shown := all.list[:v.limit(len(all.list), maxListed/2)]
	for _, p := range shown {
		count := ""
		if len(p.ids) > 3 {
			count = " (" + typeset.Count(len(p.ids)) + ")"
		}
		lines = append(lines, v.span(p.ids)+count+": "+p.distinct(shown))
	}
	if more := len(all.list) - len(shown); more > 0 {
		lines = append(lines, v.paint(faint, "… and "+typeset.Count(more)+" "+others))
	}
	return lines
}

// distinct adds the lock's address to a phrase that reads the same as another.
func (p *phrase) distinct(others []*phrase) string {
	if p.lock != 0 && slices.ContainsFunc(others, func(o *phrase) bool { return o != p && o.text == p.text }) {
		return p.text + " (at " + p.lock.String() + ")"
	}
	return p.text
}

// withoutNumbers drops descriptors, ports, IDs and addresses.
func withoutNumbers(text string) string {
	inNumber := false
	return strings.Map(func(r rune) rune {
		inNumber = r >= '0' && r <= '9' || inNumber && (r == 'x' || r >= 'a' && r <= 'f')
		if inNumber {
			return -1
		}
		return r
	}, text)
}
