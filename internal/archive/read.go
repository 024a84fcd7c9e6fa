package archive

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/stack"
)

// A Span is the time that a report is of. A zero end is open.
type Span struct{ Since, Until time.Time }

// overlaps reports whether any of a stretch of time is in the span. One with no known start is in none but the whole.
func (s Span) overlaps(start time.Time, length time.Duration) bool {
	if s == (Span{}) {
		return true
	}
	return !start.IsZero() && !start.Add(length).Before(s.Since) && (s.Until.IsZero() || start.Before(s.Until))
}

// A Reader merges saved profiles.
type Reader struct {
	Span     Span
	Skipped  func(path string, err error)
	Progress func(done, total int) // may be nil
}

// Read merges files, and the periods in directories, with the incidents that those hold.
func (r *Reader) Read(paths []string) (*stack.Profile, error) {
	files, incidents, err := r.choose(paths)
	if err != nil {
		return nil, err
	}
	var merged report.Merger
	for i, result := range readAhead(files) {
		if r.Progress != nil {
			r.Progress(i, len(files))
		}
		err := result.err
		if p := result.profile; err == nil && r.Span.overlaps(p.Start, p.Duration) {
			err = merged.Add(p)
		}
		if err != nil {
			r.Skipped(files[i], err)
		}
	}
	p := merged.Profile()
	for i, result := range readAhead(incidents) {
		if result.err != nil {
			r.Skipped(incidents[i], result.err)
			continue
		}
		for _, incident := range result.profile.Incidents {
			if r.Span.overlaps(incident.Time, incident.Length) {
				p = cmp.Or(p, &stack.Profile{Metrics: []stack.Metric{{Name: "samples", Unit: "count"}}})
				p.Incidents = append(p.Incidents, incident)
			}
		}
	}
	switch {
	case p != nil:
		slices.SortStableFunc(p.Incidents, func(a, b stack.Incident) int { return a.Time.Compare(b.Time) })
		return p, nil
	case r.Span != Span{}:
		return nil, errors.New("no profile is of that time; --since and --until are local time unless they give a zone")
	}
	return nil, fmt.Errorf("no profile could be read in %s", strings.Join(paths, ", "))
}

// choose leaves out the periods whose names show that they are outside the span.
func (r *Reader) choose(paths []string) (files, incidents []string, err error) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, path) // to read it will say what is wrong
			continue
		}
		ours, others, err := List(path)
		if err != nil {
			return nil, nil, err
		}
		for _, e := range ours {
			switch {
			case e.Ending != ".pb.gz" || !r.Span.Until.IsZero() && !e.Time.Before(r.Span.Until):
			case e.Kind == Period:
				files = append(files, e.Path)
			case e.Kind == Incident:
				incidents = append(incidents, e.Path)
			}
		}
		if len(ours) == 0 { // a directory of other profiles
			files = append(files, slices.DeleteFunc(others, func(path string) bool {
				format, _ := report.ChooseFormat("", path)
				return format != report.Pprof && format != report.Folded
			})...)
		}
	}
	return files, incidents, nil
}

type result struct {
	profile *stack.Profile
	err     error
}

// readAhead yields the files in order, while the next few are being read.
func readAhead(paths []string) iter.Seq2[int, result] {
	return func(yield func(int, result) bool) {
		ahead := min(runtime.GOMAXPROCS(0), 8)
		results := make([]chan result, len(paths))
		for i := range len(paths) + ahead {
			if i < len(paths) {
				results[i] = make(chan result, 1)
				go func() {
					p, err := report.ReadFile(paths[i])
					results[i] <- result{p, err}
				}()
			}
			if done := i - ahead; done >= 0 && !yield(done, <-results[done]) {
				return
			}
		}
	}
}
