package top

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/report/calls"
)

// draw returns one line for each row of the screen.
func (v *view) draw(s screen) []string {
	lines := []string{s.line(cell{text: "Waiting for the first samples…", style: typeset.Faint})}
	if v.profile != nil {
		lines = v.header(s)
		if room := s.height - len(lines) - 1; v.callersOf != nil {
			lines = append(lines, v.callers(s, room)...)
		} else {
			lines = append(lines, v.lists(s, room)...)
		}
	}
	page := make([]string, s.height)
	copy(page, lines)
	if s.height > 1 {
		page[s.height-1] = v.footer(s)
	}
	return page
}

func (v *view) header(s screen) []string {
	figures := v.table.Summary(v.profile)
	if v.sinceStart {
		figures += ", since the start"
	}
	status := []cell{{text: fmt.Sprintf("%.0f%% running", v.load(running(v.table))), style: typeset.Bold}, {text: "  " + figures}}
	if v.paused {
		status = slices.Insert(status, 0, cell{text: " PAUSED ", style: typeset.Reverse}, cell{text: " "})
	}
	title := []cell{{text: printable.Text(v.profile.Title), style: typeset.Bold}}
	if v.thread != nil {
		title = slices.Insert(title, 0, cell{text: "Only " + v.table.ThreadName(v.thread), style: typeset.Yellow}, cell{text: " of "})
	}
	notes := cell{text: printable.Text(strings.Join(v.profile.Notes, "; ")), style: typeset.Yellow}
	return []string{s.line(title...), s.line(status...), s.line(notes)}
}

func (v *view) lists(s screen, room int) []string {
	if len(v.threads.rows) == 0 {
		return []string{s.line(cell{text: "No thread ran. To see where they wait, use --mode wall."})}
	}
	// The list that has the keys gets most of the room.
	share := room / 4
	if v.active == &v.threads {
		share = room * 2 / 3
	}
	var lines []string
	if share >= 2 {
		lines = append(v.threads.lines(s, share, v.active == &v.threads), "")
	}
	return append(lines, v.functions.lines(s, room-len(lines), v.active == &v.functions)...)
}

func (v *view) callers(s screen, room int) []string {
	through := v.table.Through(func(f *calls.Function) bool { return idOf(f) == *v.callersOf })
	if len(through.Stacks) == 0 {
		return []string{s.line(cell{text: v.callersOf.name + " is in none of these samples."})}
	}
	o := v.options
	o.Color, o.Width = s.color, s.width
	lines := report.Callers(through, "Callers of "+typeset.Clip(v.callersOf.name, s.width/3), room, o)
	for i := range lines {
		lines[i] = s.fit(lines[i])
	}
	return lines
}

func (v *view) footer(s screen) string {
	span := "all time"
	if v.sinceStart {
		span = "recent"
	}
	var cells []cell
	hints := []string{"q", "quit", "Enter", "callers", "Tab", "threads", "←→", "sort", "/", "filter", "Space", "pause", "a", span}
	switch {
	case v.typing:
		cells, hints = []cell{{text: "/" + v.query}, {text: " ", style: typeset.Reverse}, {text: "  "}}, []string{"Enter", "keep", "Esc", "clear"}
	case v.callersOf != nil:
		hints = []string{"q", "quit", "Esc", "back", "Space", "pause", "a", span}
	case v.active == &v.threads:
		hints = []string{"q", "quit", "Enter", "only this thread", "Tab", "functions", "←→", "sort", "Space", "pause"}
	case v.query != "":
		cells, hints = []cell{{text: "/" + v.query + "  ", style: typeset.Yellow}}, slices.Insert(hints, 2, "Esc", "clear")
	case v.thread != nil:
		hints = slices.Insert(hints, 2, "Esc", "all threads")
	}
	for pair := range slices.Chunk(hints, 2) {
		cells = append(cells, cell{text: pair[0], style: typeset.Bold}, cell{text: " " + pair[1] + "  ", style: typeset.Faint})
	}
	return s.line(cells...)
}
