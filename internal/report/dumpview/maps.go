package dumpview

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/stack"
)

// MapsText writes a table of mappings, or what is at one address.
func MapsText(w io.Writer, maps *stack.Maps, options Options) error {
	v := view{Options: options, out: bufio.NewWriter(w)}
	if maps.Address != nil {
		v.address(maps.Address, maps.Mappings)
	} else {
		v.mappings(maps.Mappings)
	}
	return v.out.Flush()
}

// MapsJSON writes the same as JSON.
func MapsJSON(w io.Writer, maps *stack.Maps) error {
	e := newEncoder(w)
	e.open(struct {
		*stack.Maps
		Schema   int   `json:"schema"`
		Mappings later `json:"mappings,omitempty"`
	}{Maps: maps, Schema: stack.Schema})
	list(e, "mappings", maps.Mappings, func(m *stack.Mapping) { e.write(e.encode(m)) })
	return e.finish()
}

func (v *view) address(a *stack.Address, holders []stack.Mapping) {
	if a.Readable {
		v.line(v.paint(title, a.Address.String()), " ", v.paint(active, "can be read"))
	} else {
		v.line(v.paint(title, a.Address.String()), " ", v.paint(alarm, "cannot be read"), ": ", printable.Text(a.Reason))
	}
	field := func(name, value string) {
		if value != "" {
			v.line("  ", v.paint(faint, typeset.Pad(name, len("permissions"))), "  ", printable.Text(value))
		}
	}
	for i := range holders {
		m := &holders[i]
		field("mapping", fmt.Sprintf("%v-%v, %s", m.Start, m.End, cmp.Or(mappingPath(m), "anonymous")))
		field("size", fmt.Sprintf("%v, of which %v resident and %v swapped", stack.Size(m.End-m.Start), m.Resident, m.Swapped))
		field("permissions", m.Perm)
		field("flags", strings.Join(m.Flags, " ")+enclosed(" (", join(notableFlags(m.Flags)), ")"))
	}
	if a.Module != "" {
		field("module", a.Module+"+"+a.Offset.String())
	}
	field("symbol", a.Symbol)
	field("page", a.Page)
}

func (v *view) mappings(mappings []stack.Mapping) {
	const columns = "%-*s  %-4s  %10s  %10s  %10s  %s"
	var size, resident, swapped stack.Size
	rangeOf := func(m *stack.Mapping) string { return fmt.Sprintf("%x-%x", uint64(m.Start), uint64(m.End)) }
	width := len("addresses")
	for i := range mappings {
		if mappings[i].Path != "[vsyscall]" { // alone at the top of memory, it would widen every line
			width = max(width, len(rangeOf(&mappings[i])))
		}
	}
	v.line(v.paint(title, fmt.Sprintf(columns, width, "addresses", "perm", "size", "resident", "swapped", "what")))
	for i := range mappings {
		m := &mappings[i]
		size, resident, swapped = size+stack.Size(m.End-m.Start), resident+m.Resident, swapped+m.Swapped
		what := printable.Text(mappingPath(m))
		if m.Offset != 0 {
			what += v.paint(faint, " at "+m.Offset.String())
		}
		flags := join(notableFlags(m.Flags))
		if v.Full {
			flags = printable.Text(strings.Join(m.Flags, " "))
		}
		what = strings.TrimLeft(what+v.paint(notice, enclosed(" (", flags, ")")), " ")
		row := fmt.Sprintf(columns, width, rangeOf(m), m.Perm, stack.Size(m.End-m.Start), orDash(m.Resident), orDash(m.Swapped), what)
		v.line(strings.TrimRight(row, " "))
	}
	total := fmt.Sprintf(columns, width, plural(len(mappings), "mapping"), "", size, resident, swapped, "")
	v.line(v.paint(title, strings.TrimRight(total, " ")))
}

func orDash(size stack.Size) string {
	if size == 0 {
		return "-"
	}
	return size.String()
}

func mappingPath(m *stack.Mapping) string {
	if m.Deleted {
		return m.Path + " (deleted)"
	}
	return m.Path
}

// notableFlags puts in words the kernel's flags that bear on reading, dumping or inheriting memory.
func notableFlags(flags []string) (words []string) {
	meanings := map[string]string{
		"gd": "grows down", "lo": "locked", "io": "I/O", "pf": "raw page frames", "dd": "not in cores", "dc": "not inherited",
		"wf": "wiped on fork", "ht": "huge pages", "um": "userfaultfd", "uw": "userfaultfd", "ui": "userfaultfd",
		"ss": "shadow stack", "sl": "sealed",
	}
	for _, flag := range flags {
		if word := meanings[flag]; word != "" && !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return words
}
