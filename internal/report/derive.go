package report

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
)

// ShowMetric makes the metric of this name the one that reports show of a saved profile.
func ShowMetric(p *stack.Profile, name string) error {
	index := slices.IndexFunc(p.Metrics, func(m stack.Metric) bool { return m.Name == name })
	if index < 0 {
		return fmt.Errorf("the profile has no metric %q: it has %s", name, metricNames(p))
	}
	for i := range p.Timeline { // a tick keeps its share of its sample
		tick := &p.Timeline[i]
		values := p.Samples[tick.Sample].Values
		tick.Weight = scale(tick.Weight, values[index], max(values[p.Shown], 1))
	}
	p.Shown = index
	return nil
}

func scale(value, numerator, denominator int64) int64 {
	if numerator == denominator {
		return value
	}
	return int64(math.Round(float64(value) * float64(numerator) / float64(denominator)))
}

func metricNames(p *stack.Profile) string {
	var names []string
	for _, m := range p.Metrics {
		names = append(names, strconv.Quote(m.Name))
	}
	return strings.Join(names, ", ")
}

// KeepThreads drops from a saved profile the samples of threads whose name and ID both fail to match.
func KeepThreads(p *stack.Profile, pattern *regexp.Regexp) error {
	*p = *keepSamples(p, func(s *stack.Sample) bool {
		return s.Task != nil && (pattern.MatchString(s.Task.Thread) || pattern.MatchString(strconv.Itoa(s.Task.TID)))
	})
	if p.Waits != nil && KeepThreads(p.Waits, pattern) != nil {
		p.Waits = nil
	}
	if len(p.Samples) == 0 && p.Waits == nil {
		return fmt.Errorf("no sample is of a thread that matches %q; --by thread lists the threads, if the file has any", pattern)
	}
	return nil
}

// Compare returns one profile that holds p and, with negative values, base. Every
// report shows it as a difference. With normalize, base is scaled to p's total.
func Compare(p, base *stack.Profile, normalize bool) (*stack.Profile, error) {
	p, base = inPartsOf(p, base), inPartsOf(base, p)
	// The shown metric comes first; any other that both have will do.
	candidates := append([]stack.Metric{p.Metrics[p.Shown]}, p.Metrics...)
	common := slices.IndexFunc(candidates, func(m stack.Metric) bool { return slices.Contains(base.Metrics, m) })
	if common < 0 {
		return nil, fmt.Errorf("the profile measures %s and the base %s, which cannot be compared", metricNames(p), metricNames(base))
	}
	metric := candidates[common]
	now, nowTotal := onlyMetric(p, metric)
	before, beforeTotal := onlyMetric(base, metric)
	if nowTotal < 0 || beforeTotal < 0 {
		return nil, errors.New("a profile that is already a difference cannot be compared again")
	} else if beforeTotal == 0 {
		return nil, errors.New("the base has no samples")
	}
	out := &stack.Profile{Title: p.Title, Mode: p.Mode, Metrics: []stack.Metric{metric}, Period: p.Period, Start: p.Start, Duration: p.Duration,
		Incidents: p.Incidents}
	if p.Mode != base.Mode && p.Mode != "" && base.Mode != "" {
		out.Notes = append(out.Notes, fmt.Sprintf("warning: the profile's mode is %s, and the base's %s", p.Mode, base.Mode))
	}
	goal := beforeTotal
	switch {
	case normalize && nowTotal > 0:
		goal = nowTotal
		out.Notes = append(out.Notes, "the base was scaled to the same total")
	case metric.Name == "samples" && p.Period > 0 && base.Period > 0 && p.Period != base.Period:
		goal = max(1, scale(beforeTotal, int64(base.Period), int64(p.Period)))
		out.Notes = append(out.Notes, "the base was scaled to the same sampling rate")
	}
	if !normalize && min(p.Duration, base.Duration) > 0 && max(p.Duration, base.Duration)/5*4 > min(p.Duration, base.Duration) {
		out.Notes = append(out.Notes, fmt.Sprintf("this run took %v and the base %v; to compare shares instead of amounts, use --normalize",
			p.Duration.Round(time.Millisecond), base.Duration.Round(time.Millisecond)))
	}
	// Rounding the running sum, and not each value, keeps the many small samples from vanishing.
	var sum, scaled int64
	for _, s := range before {
		sum += s.Values[0]
		next := scale(sum, goal, beforeTotal)
		s.Values[0], scaled = scaled-next, next
	}
	out.Samples = append(now, before...)
	return out, checkTotals(out)
}

// inPartsOf returns p with its samples counted in the same fractions as other's, if those are finer.
func inPartsOf(p, other *stack.Profile) *stack.Profile {
	finer := other.Metrics[other.Shown]
	index := slices.IndexFunc(p.Metrics, func(m stack.Metric) bool { return slices.Contains(calls.SampleMetrics, m) })
	if index < 0 || calls.Parts(p.Metrics[index]) >= calls.Parts(finer) {
		return p
	}
	factor := calls.Parts(finer) / calls.Parts(p.Metrics[index])
	out := *p
	out.Metrics, out.Shown = []stack.Metric{finer}, 0
	out.Samples = slices.Clone(p.Samples)
	room := math.MaxInt64 / factor
	for i, s := range p.Samples {
		room -= max(s.Values[index], -s.Values[index])
		if room < 0 {
			return p
		}
		out.Samples[i].Values = []int64{s.Values[index] * factor}
	}
	return &out
}

// onlyMetric copies p's samples with one of their values. The total is -1 if any is negative.
func onlyMetric(p *stack.Profile, metric stack.Metric) (samples []stack.Sample, total int64) {
	index := slices.Index(p.Metrics, metric)
	for _, s := range p.Samples {
		if s.Values[index] < 0 {
			return nil, -1
		}
		total += s.Values[index]
		s.Values = []int64{s.Values[index]}
		samples = append(samples, s)
	}
	return samples, total
}
