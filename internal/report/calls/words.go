package calls

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/stack"
)

// SampleMetrics count samples, each a thousand times finer than the last. Values are
// whole numbers, so a folded file whose counts have decimals needs one of the finer ones.
var SampleMetrics = []stack.Metric{
	{Name: "samples", Unit: "count"}, {Name: "thousandths", Unit: "count"}, {Name: "millionths", Unit: "count"}, {Name: "billionths", Unit: "count"},
}

// Parts is how many of a metric's values make one: 1 for all but the fractions of a sample.
func Parts(m stack.Metric) int64 {
	return int64(math.Pow10(3 * max(0, slices.Index(SampleMetrics, m))))
}

// Decimal writes a value that is not negative as a plain number, exactly.
func Decimal(value int64, m stack.Metric) string {
	parts := Parts(m)
	return strconv.FormatInt(value/parts, 10) + decimals(value, parts)
}

// decimals is ".25" for 1,250 thousandths, and empty for a whole number.
func decimals(value, parts int64) string {
	if value%parts == 0 {
		return ""
	}
	return "." + strings.TrimRight(strconv.FormatInt(parts+value%parts, 10)[1:], "0")
}

// Amount puts a value of a metric in words: "1,204 samples", "12.5 s", "3.2 MiB".
func Amount(value int64, m stack.Metric) string {
	if parts := Parts(m); parts > 1 {
		return typeset.Count(value/parts) + decimals(value, parts) + " samples"
	}
	switch m.Unit {
	case "nanoseconds":
		return scaled(value, 1000, "ns", "µs", "ms", "s")
	case "bytes":
		return scaled(value, 1024, "B", "KiB", "MiB", "GiB", "TiB")
	case "count", "":
		if value == 1 && (m.Name == "samples" || m.Name == "hits") {
			return "1 " + strings.TrimSuffix(m.Name, "s")
		}
		return typeset.Count(value) + " " + printable.Text(m.Name)
	}
	return typeset.Count(value) + " " + printable.Text(m.Unit)
}

func scaled(value int64, step float64, units ...string) string {
	v, i := float64(value), 0
	for ; math.Abs(v) >= step && i < len(units)-1; i++ {
		v /= step
	}
	if i == 0 || math.Abs(v) >= 100 {
		return fmt.Sprintf("%.0f %s", v, units[i])
	}
	return fmt.Sprintf("%.3g %s", v, units[i])
}

// Percent is part's share of whole, or 0 if there is no whole.
func Percent(part, whole int64) float64 {
	if whole == 0 {
		return 0
	}
	return 100 * float64(part) / float64(whole)
}

// Summary says in a phrase what the table of p holds: "12.1 s of CPU time over 12.5 s".
func (t *Table) Summary(p *stack.Profile) string {
	amount := func(value int64) string { return Amount(value, t.Metric) }
	measure, nanoseconds := p.Mode, stack.Metric{Unit: "nanoseconds"}
	if t.Metric.Unit != "count" && t.Metric.Unit != "" {
		measure = t.Metric.Name
	} else if p.Period > 0 && (measure == "cpu" || measure == "wall") {
		// The count is of periods, and a late sample stands for several.
		amount = func(value int64) string { return Amount(value*int64(p.Period), nanoseconds) }
	}
	text := amount(t.Total.Value)
	switch {
	case p.Mode == "trace" && p.Shown > 0: // an argument that was summed
		text = t.Metric.Name + " sums to " + strings.TrimSuffix(text, " "+t.Metric.Name)
	case measure == "cpu" && t.Total.Value == 0 && !t.Compared:
		text = "no samples of CPU time"
	case measure == "cpu":
		text += " of CPU time"
	case measure == "wall":
		text += " of wall-clock time"
	case measure != p.Mode:
		text += " of " + measure
	}
	if t.Compared {
		return fmt.Sprintf("%s, %+.1f%% from the base's %s", text, Percent(t.Total.Change(), t.Total.Base), amount(t.Total.Base))
	}
	if p.Duration >= time.Millisecond {
		text += " over " + Amount(int64(p.Duration), nanoseconds)
	}
	return text
}
