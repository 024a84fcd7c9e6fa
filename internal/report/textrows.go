package report

import (
	"fmt"
	"strings"

	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/report/calls"
)

const widestOrigin = 24

// A textRow is one line of a table of functions.
type textRow struct {
	function       *calls.Function // nil if the row is only a remark; with no name, if it has figures too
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
	heading := r.figureHeadings()
	for _, c := range []textColumn{
		{heading: "Command", widest: 15, text: func(f *calls.Function) string { return f.Command }},
		{heading: "Module", widest: widestOrigin, text: (*calls.Function).Origin},
	} {
		for _, row := range rows {
			if row.function != nil {
				c.width = max(c.width, min(c.widest, typeset.Columns(c.text(row.function))))
			}
		}
		if c.width > 0 {
			c.width = max(c.width, len(c.heading))
			columns = append(columns, c)
			heading += typeset.Pad(c.heading, c.width+2)
		}
	}
	fmt.Fprintf(r, "\n%s\n%s\n", r.paint(typeset.Bold, title), r.paint(typeset.Faint, heading+"Symbol"))
	for _, row := range rows {
		if row.function == nil {
			fmt.Fprintln(r, typeset.Pad("", len(heading))+r.paint(typeset.Faint, row.indent+row.remark))
			continue
		}
		r.figures(row)
		for _, c := range columns {
			fmt.Fprint(r, r.paint(typeset.Faint, typeset.Pad(typeset.Clip(c.text(row.function), c.width), c.width+2)))
		}
		r.symbol(row, r.Width-len(heading))
	}
}

func (r *textReport) figureHeadings() string {
	if r.table.Compared {
		return "    Base      Now  Children     Self  "
	}
	return "Children     Self  "
}

func (r *textReport) figures(row textRow) {
	if r.table.Compared {
		fmt.Fprintf(r, "%7.2f%% %7.2f%%  ", r.percent(row.children.Base), r.percent(row.children.Value))
	}
	for _, weight := range []calls.Weight{row.children, row.self} {
		percent := r.percent(weight.Change())
		format, style := "%7.2f%% ", typeset.Heat(percent)
		if r.table.Compared && percent < 0 {
			style = typeset.Green
		} else if r.table.Compared && percent > 0 {
			format, style = "%+7.2f%% ", typeset.Red
		}
		fmt.Fprint(r, r.paint(style, fmt.Sprintf(format, percent)))
	}
	fmt.Fprint(r, " ")
}

// symbol ends a row, within room columns if the width is known.
func (r *textReport) symbol(row textRow, room int) {
	const shortestName = 24
	name, remark, style := row.function.Name, row.remark, typeset.Plain
	if f := row.function; f.Qualifier != "" && strings.HasSuffix(f.Origin(), f.Qualifier) && typeset.Columns(f.Origin()) <= widestOrigin {
		name = f.Bare // the column beside it tells it from its namesakes
	}
	if remark != "" && name != "" {
		remark = " " + remark
	}
	if r.Width > 0 && !r.FullNames {
		room -= typeset.Columns(row.indent)
		name = typeset.Clip(name, max(shortestName, room-typeset.Columns(remark)))
		remark = strings.TrimRight(typeset.Clip(remark, room-typeset.Columns(name)), " ")
	}
	if r.percent(row.self.Size()) >= 5 || row.function.Kind == calls.Owner {
		style = typeset.Bold
	}
	fmt.Fprintln(r, r.paint(typeset.Faint, row.indent)+r.paint(style, name)+r.paint(typeset.Faint, remark))
}

func (r *textReport) paint(style typeset.Style, text string) string {
	return style.Paint(text, r.Color)
}
