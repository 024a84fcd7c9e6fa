package report

import (
	"fmt"
	"strings"

	"github.com/fpstack/fpstack/internal/report/calls"
)

// The terminal's styles, by their SGR numbers.
const (
	plain  = ""
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
)

// A textRow is one line of a table of functions.
type textRow struct {
	function       *calls.Function // nil if the row is only a remark
	children, self calls.Weight
	indent, remark string
}

// A textColumn is a column of names, left out if it has none.
type textColumn struct {
	heading string
	widest  int
	text    func(*calls.Function) string
	width   int
}

func (r *textReport) section(title string, rows []textRow) {
	var columns []textColumn
	heading := "Children     Self  "
	if r.table.Compared {
		heading = "    Base      Now  " + heading
	}
	for _, c := range []textColumn{
		{heading: "Command", widest: 15, text: func(f *calls.Function) string { return f.Command }},
		{heading: "Module", widest: 20, text: (*calls.Function).Origin},
	} {
		for _, row := range rows {
			if row.function != nil {
				c.width = max(c.width, min(c.widest, calls.Columns(c.text(row.function))))
			}
		}
		if c.width > 0 {
			c.width = max(c.width, len(c.heading))
			columns = append(columns, c)
			heading += calls.Pad(c.heading, c.width+2)
		}
	}
	fmt.Fprintf(r, "\n%s\n%s\n", r.paint(bold, title), r.paint(faint, heading+"Symbol"))
	for _, row := range rows {
		if row.function == nil {
			fmt.Fprintln(r, calls.Pad("", len(heading))+r.paint(faint, row.indent+row.remark))
			continue
		}
		r.figures(row)
		for _, c := range columns {
			fmt.Fprint(r, r.paint(faint, calls.Pad(calls.Clip(c.text(row.function), c.width), c.width+2)))
		}
		r.symbol(row, r.Width-len(heading))
	}
}

func (r *textReport) figures(row textRow) {
	if r.table.Compared {
		fmt.Fprintf(r, "%7.2f%% %7.2f%%  ", r.percent(row.children.Base), r.percent(row.children.Value))
	}
	for _, weight := range []calls.Weight{row.children, row.self} {
		percent, format, style := r.percent(weight.Change()), "%7.2f%% ", plain
		switch {
		case percent == 0:
			style = faint
		case r.table.Compared && percent < 0:
			style = green
		case r.table.Compared:
			format, style = "%+7.2f%% ", red
		case percent >= 20:
			style = red
		case percent >= 5:
			style = yellow
		}
		fmt.Fprint(r, r.paint(style, fmt.Sprintf(format, percent)))
	}
	fmt.Fprint(r, " ")
}

// symbol ends a row, within room columns if the width is known.
func (r *textReport) symbol(row textRow, room int) {
	const shortestName = 24
	name, remark, style := row.function.Name, "", plain
	if row.remark != "" {
		remark = " " + row.remark
	}
	if r.Width > 0 && !r.FullNames {
		room -= calls.Columns(row.indent)
		name = calls.Clip(name, max(shortestName, room-calls.Columns(remark)))
		remark = strings.TrimRight(calls.Clip(remark, room-calls.Columns(name)), " ")
	}
	if r.percent(row.self.Size()) >= 5 || row.function.Kind == calls.Owner {
		style = bold
	}
	fmt.Fprintln(r, r.paint(faint, row.indent)+r.paint(style, name)+r.paint(faint, remark))
}

func (r *textReport) paint(style, text string) string {
	if !r.Color || style == plain || text == "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}
