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

// A Measure is how to say what an amount of a table's metric is: "12.1 s" and " of CPU time".
type Measure struct {
	Period time.Duration // that one sample stands for; zero if the metric is shown as it is
	Of     string
}

// Measure returns that of the table of p.
func (t *Table) Measure(p *stack.Profile) (m Measure) {
	what := p.Mode
	if t.Metric.Unit != "count" && t.Metric.Unit != "" {
		what = t.Metric.Name
	} else if what == "cpu" || what == "wall" {
		m.Period = p.Period // the count is of periods, and a late sample stands for several
	}
	switch {
	case what == "cpu":
		m.Of = " of CPU time"
	case what == "wall":
		m.Of = " of wall-clock time"
	case what == "inuse_space":
		m.Of = " in use"
	case what != p.Mode:
		m.Of = " of " + what
	}
	return m
}

// Duration puts a length of time in words.
func Duration(d time.Duration) string { return Amount(int64(d), stack.Metric{Unit: "nanoseconds"}) }

// Amount puts a weight of the table of p in words, as time if it stands for time.
func (t *Table) Amount(p *stack.Profile, value int64) string {
	if period := t.Measure(p).Period; period > 0 {
		return Duration(time.Duration(value) * period / time.Duration(Parts(t.Metric)))
	}
	return Amount(value, t.Metric)
}

// Summary says in a phrase what the table of p holds: "12.1 s of CPU time over 12.5 s".
func (t *Table) Summary(p *stack.Profile) string {
	amount, of := t.Amount(p, t.Total.Value), t.Measure(p).Of
	text := amount + of
	switch {
	case p.Mode == "trace" && p.Shown > 0: // an argument that was summed
		text = t.Metric.Name + " sums to " + strings.TrimSuffix(amount, " "+t.Metric.Name)
	case of == " of CPU time" && t.Total.Value == 0 && !t.Compared:
		text = "no samples" + of
	}
	if t.Compared {
		return fmt.Sprintf("%s, %+.1f%% from the base's %s", text, Percent(t.Total.Change(), t.Total.Base), t.Amount(p, t.Total.Base))
	}
	if p.Duration >= time.Millisecond {
		text += " over " + Duration(p.Duration)
	}
	return text
}

// Incident puts an incident on one line: "2026-01-02 15:04:05 UTC, for 2.1 s: stall: worker in flush".
func Incident(incident stack.Incident) string {
	text := incident.Time.Local().Format("2006-01-02 15:04:05 MST")
	if incident.Length > 0 {
		text += ", for " + Duration(incident.Length)
	}
	return printable.Text(text + ": " + incident.Kind + ": " + incident.Summary)
}
