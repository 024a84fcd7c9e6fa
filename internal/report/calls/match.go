package calls

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
)

// match finds the functions that two profiles have in common, and gives each one identity on both sides.
//
// Two runs may differ in their directories, their line numbers and the names of their programs.
// One may also know less than the other: a folded file has only names, and the first release saved
// "run" for "Fast.run". Then the functions that it cannot tell apart are merged on the other side too.
func match(now, base []identity) (forNow, forBase []identity) {
	forNow, forBase = slices.Clone(now), slices.Clone(base)
	if scriptDetail(now) != scriptDetail(base) && slices.ContainsFunc(now, identity.script) && slices.ContainsFunc(base, identity.script) {
		dropScriptDetail(forNow)
		dropScriptDetail(forBase)
	}
	takeNames(forNow, forBase)
	takeNames(forBase, forNow)
	pairs := pairMoved(forNow, forBase)
	for i, id := range forBase {
		forBase[i] = cmp.Or(pairs[id], id)
	}
	restoreDetail([2][]identity{now, base}, [2][]identity{forNow, forBase})
	return forNow, forBase
}

func anyLocated(side []identity) bool { return slices.ContainsFunc(side, identity.located) }

// scriptDetail is 2 if a side knows where scripts' functions start, or else 1 if it qualifies their names.
func scriptDetail(side []identity) (detail int) {
	for _, id := range side {
		if id.line != 0 {
			return 2
		}
		if id.script() && unqualified(id.name) != id.name {
			detail = 1
		}
	}
	return detail
}

func unqualified(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

func dropScriptDetail(side []identity) {
	for i, id := range side {
		if id.script() {
			side[i].name, side[i].line = unqualified(id.name), 0
		}
	}
}

// takeNames turns each function of a side into the one that the other side has for it, if that side has only names.
func takeNames(side, other []identity) {
	if anyLocated(other) {
		return
	}
	own, theirs, qualifiers := setOf(side), setOf(other), qualify(side)
	for i, id := range side {
		for _, name := range spellings(id, qualifiers[id]) {
			if candidate := (identity{name: name}); theirs[candidate] && (!own[candidate] || candidate == id) {
				side[i] = candidate
				break
			}
		}
	}
}

// spellings lists what a folded file may call a function, the most exact first.
func spellings(id identity, q qualifier) (names []string) {
	if !id.located() {
		bare, _, _ := strings.Cut(id.name, " (")
		return []string{id.name, bare, unqualified(bare)}
	}
	if q != (qualifier{}) {
		names = append(names, q.after(id.name))
	}
	for length := longestSuffix; length > 0; length-- {
		names = append(names, id.name+" ("+suffix(id.file, length)+")")
	}
	names = append(names, id.name+" ("+path.Base(id.module)+")", id.name)
	if id.script() {
		names = append(names, unqualified(id.name))
	}
	return names
}

func setOf(side []identity) map[identity]bool {
	set := make(map[identity]bool, len(side))
	for _, id := range side {
		set[id] = true
	}
	return set
}

// pairMoved pairs the functions that only the base has with those that only the newer profile has.
// It asks less and less of their paths, and takes a pair only when nothing else would fit as well.
func pairMoved(now, base []identity) map[identity]identity {
	m := newMatcher(now, base)
	for length := longestSuffix; length >= 0; length-- {
		for _, ofModule := range []int{length, 0} {
			m.pair(func(id identity) identity {
				return identity{name: id.name, module: suffixOrNone(id.module, ofModule), definition: definition{file: suffixOrNone(id.file, length)}}
			})
		}
	}
	return m.pairs
}

func suffixOrNone(p string, elements int) string {
	if elements == 0 {
		return ""
	}
	return suffix(p, elements)
}

type matcher struct {
	unpaired [2]map[identity]bool // now, base
	paths    [2]map[string]bool   // of modules and files
	// sharedDirs hold a source file that both runs have, so they are the same tree in both.
	sharedDirs map[string]bool
	pairs      map[identity]identity
}

func newMatcher(now, base []identity) *matcher {
	m := &matcher{sharedDirs: map[string]bool{}, pairs: map[identity]identity{}}
	for i, side := range [2][]identity{now, base} {
		m.unpaired[i], m.paths[i] = setOf(side), map[string]bool{}
		for _, id := range side {
			m.paths[i][id.module], m.paths[i][id.file] = true, true
		}
	}
	for _, id := range base {
		if id.file != "" && m.paths[0][id.file] {
			m.sharedDirs[path.Dir(id.file)] = true
		}
		if m.unpaired[0][id] {
			delete(m.unpaired[0], id)
			delete(m.unpaired[1], id)
		}
	}
	return m
}

// pair pairs the functions that have the same key. Several in one file have moved together, and keep their order.
func (m *matcher) pair(key func(identity) identity) {
	var groups [2]map[identity][]identity
	for i, side := range m.unpaired {
		groups[i] = map[identity][]identity{}
		for id := range maps.Keys(side) {
			groups[i][key(id)] = append(groups[i][key(id)], id)
		}
	}
	for k, now := range groups[0] {
		base := groups[1][k]
		if len(now) != len(base) || !sortWithinFile(now) || !sortWithinFile(base) || !m.mayBeSame(now[0], base[0]) {
			continue
		}
		for i := range now {
			m.pairs[base[i]] = now[i]
			delete(m.unpaired[0], now[i])
			delete(m.unpaired[1], base[i])
		}
	}
}

// sortWithinFile reports whether the functions are all of one file, and if so puts them in its order.
func sortWithinFile(group []identity) bool {
	slices.SortFunc(group, func(a, b identity) int { return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.address, b.address)) })
	return !slices.ContainsFunc(group, func(id identity) bool { return id.file != group[0].file || id.module != group[0].module })
}

func (m *matcher) mayBeSame(now, base identity) bool {
	// A path that both runs have did not move.
	mayHaveMoved := func(to, from string) bool {
		return to == from || to == "" || from == "" || !m.paths[1][to] && !m.paths[0][from]
	}
	return now.script() == base.script() && mayHaveMoved(now.module, base.module) &&
		mayHaveMoved(now.file, base.file) && !m.inOneTree(now.file, base.file)
}

// inOneTree reports whether two different files have a directory in common in which other files stayed put.
func (m *matcher) inOneTree(a, b string) bool {
	if a == b || a == "" || b == "" {
		return false
	}
	dir := path.Dir(a)
	for range longestSuffix {
		if m.sharedDirs[dir] && (dir == "." || strings.HasPrefix(b, dir+"/")) {
			return true
		}
		dir = path.Dir(dir)
	}
	return false
}

// restoreDetail names each match after the most exact of its originals that stands for all of its side.
func restoreDetail(originals, matched [2][]identity) {
	type members struct {
		count [2]int
		last  [2]identity
	}
	all := map[identity]members{}
	for side := range matched {
		for i, id := range matched[side] {
			m := all[id]
			m.count[side]++
			m.last[side] = originals[side][i]
			all[id] = m
		}
	}
	for side := range matched {
		for i, id := range matched[side] {
			m := all[id]
			if m.count[0] > 1 || m.count[1] > 1 {
				continue
			}
			now, base := m.last[0], m.last[1]
			matched[side][i] = now
			if m.count[0] == 0 || base.located() && (!now.located() || len(base.name) > len(now.name)) {
				matched[side][i] = base
			}
		}
	}
}
