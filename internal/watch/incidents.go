package watch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/archive"
	"github.com/fpstack/fpstack/internal/profile"
	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
)

const (
	// mostSampled is how much of an incident its profile covers, and quickly how much of it at the higher rate.
	mostSampled, quickly = time.Minute, 10 * time.Second
)

// An incident is one trouble of one process, however many threads it holds up.
type incident struct {
	entry   stack.Incident
	pid     int
	lead    lead
	finding string // what identifies it in a dump, for as long as it is there
	threads int    // that are still stalled
	ended   time.Time
	logged  bool

	builder *profile.Builder // nil once the profile is finished
	profile *stack.Profile
	counted map[int]time.Time // by TID, the time up to which it is in the profile
}

// A lead is the thread that a stall's summary names.
type lead struct {
	tid   int
	words string
	rank  int // the higher, the likelier that it is the cause and the others its victims
}

func leadOf(t *thread, process *stack.Process, found *stack.Thread) lead {
	l := lead{tid: found.TID, words: fmt.Sprintf("%s (pid %d), thread %d", process.Name, process.PID, found.TID), rank: 2}
	switch {
	case t.away.IsZero():
		l.words, l.rank = l.words+" "+found.Wait.String()+",", 1
	case t.idleInLoop || t.wait == nil:
		l.rank = 3
	}
	return l
}

// pace is the time between two readings of a stalled thread. Zero is as often as we look.
func (in *incident) pace(now time.Time) time.Duration {
	if now.Sub(in.entry.Time) < quickly {
		return 0
	}
	return time.Second
}

func (in *incident) leave(at time.Time) {
	in.threads--
	if at.After(in.ended) {
		in.ended = at
	}
}

// add gives a sample the time since the thread's last one.
func (in *incident) add(t *thread, s sample) {
	if in.builder == nil {
		return
	}
	task := t.handle.Task()
	stood := max(s.at.Sub(in.counted[task.TID]), 0)
	in.counted[task.TID] = s.at
	in.builder.Add(in.builder.Sample(task, s.state, s.frames, s.end), 0, int64(stood))
}

type incidents struct {
	watcher *watcher
	open    []*incident

	dump     *stack.Dump // the last one that was taken to look for trouble
	dumpedAt time.Time
	nextLook time.Time
	stuck    map[string]bool // the weak findings of the last look
}

// evidence returns a thread as a dump shows it, one that was taken after since.
func (all *incidents) evidence(task stack.Task, since time.Time) (*stack.Process, *stack.Thread) {
	find := func() (*stack.Process, *stack.Thread) {
		for i := 0; all.dump != nil && i < len(all.dump.Processes); i++ {
			p := &all.dump.Processes[i]
			if at := slices.IndexFunc(p.Threads, func(t stack.Thread) bool { return t.TID == task.TID }); at >= 0 {
				return p, &p.Threads[at]
			}
		}
		return nil, nil
	}
	if p, t := find(); t != nil && all.dumpedAt.Sub(since) > all.watcher.options.Stall/2 {
		return p, t
	}
	all.dumpedAt, all.dump = time.Now(), all.watcher.control.Dump([]int{task.PID}, false)
	return find()
}

// stalled puts a thread in an incident: an open one if it began at about the same time or is behind a lock, or else a new one.
func (all *incidents) stalled(t *thread, since time.Time, process *stack.Process, found *stack.Thread) {
	lock := t.away.IsZero()
	at := slices.IndexFunc(all.open, func(in *incident) bool {
		return in.pid == process.PID && (lock || since.Sub(in.entry.Time).Abs() < all.watcher.options.Stall)
	})
	if at >= 0 {
		t.incident = all.open[at]
	} else {
		t.incident = all.begin(process, since, "stall")
		if i := slices.IndexFunc(process.Findings, func(f stack.Finding) bool { return f.Kind != stack.Stuck }); i >= 0 && lock {
			t.incident.describe(process, &process.Findings[i])
		}
	}
	in := t.incident
	if l := leadOf(t, process, found); l.rank > in.lead.rank {
		in.lead = l
	}
	in.threads++
	in.counted[found.TID] = since
	for _, s := range t.samples {
		in.add(t, s)
	}
	t.samples = nil
}

// begin opens an incident, and saves its dump while it lasts.
func (all *incidents) begin(process *stack.Process, at time.Time, kind string) *incident {
	w := all.watcher
	blank := stack.Profile{Title: process.Name, Mode: "wall", Metrics: []stack.Metric{{Name: "wall", Unit: "nanoseconds"}}, Start: at}
	in := &incident{entry: stack.Incident{Time: at, Kind: kind}, pid: process.PID, counted: map[int]time.Time{}}
	in.builder = profile.New(w.control.Sampler.NewSymbolizer(), blank, false)
	for slices.ContainsFunc(all.open, func(other *incident) bool { return other.entry.Time.Equal(in.entry.Time) }) {
		in.entry.Time = in.entry.Time.Add(time.Microsecond) // its files are named by its time
	}
	all.open = append(all.open, in)
	if dump := cmp.Or(w.control.Dump([]int{process.PID}, true), all.dump); dump != nil {
		w.saveDump(archive.Incident, in.entry.Time, dump)
	}
	return in
}

func (in *incident) describe(p *stack.Process, f *stack.Finding) {
	in.entry.Kind, in.finding = string(f.Kind), identify(p, f)
	in.entry.Summary = fmt.Sprintf("%s (pid %d): %s", p.Name, p.PID, f.Summary)
}

// identify leaves out those that wait behind a finding, which grow in number.
func identify(p *stack.Process, f *stack.Finding) string {
	first := func(n int) int { return min(n, 1) }
	return fmt.Sprint(p.PID, f.Kind, f.Threads[:first(len(f.Threads))], f.Tasks[:first(len(f.Tasks))], f.Goroutines[:first(len(f.Goroutines))])
}

// check looks for findings when that is due, and logs and saves the incidents that are ready.
func (all *incidents) check(now time.Time) {
	if !now.Before(all.nextLook) {
		all.lookForFindings(now)
	}
	w := all.watcher
	all.open = slices.DeleteFunc(all.open, func(in *incident) bool {
		over := in.threads == 0 && in.finding == ""
		age := now.Sub(in.entry.Time)
		// The first save is for a watch that is killed. The line waits a little, so that it can give the length.
		log := !in.logged && (over || in.finding != "" || age > max(quickly, 2*w.options.Stall))
		if over || log || in.profile == nil || in.builder != nil && age > mostSampled {
			all.save(in, now, over)
		}
		if log {
			all.log(in, over)
		}
		return over
	})
}

// lookForFindings dumps the targets, since tasks can deadlock while every thread looks idle.
func (all *incidents) lookForFindings(now time.Time) {
	const soonest, rest = 2 * time.Second, 2000
	began := ownCPU()
	pids := all.watcher.control.Sampler.PIDs()
	all.dumpedAt, all.dump = now, all.watcher.control.Dump(pids, false)
	all.nextLook = now.Add(max(soonest, rest*(ownCPU()-began)))
	seen, stuck := map[string]bool{}, map[string]bool{}
	for i := 0; all.dump != nil && i < len(all.dump.Processes); i++ {
		p := &all.dump.Processes[i]
		for j := range p.Findings {
			f, key := &p.Findings[j], identify(p, &p.Findings[j])
			seen[key], stuck[key] = true, f.Kind == stack.Stuck
			// To be stuck once is no incident; and threads that wait for a lock are timed by themselves.
			if f.Kind != stack.Stuck || all.stuck[key] && len(f.Threads) == 0 {
				all.found(p, f, now)
			}
		}
	}
	all.stuck = stuck
	for _, in := range all.open {
		if in.finding != "" && !seen[in.finding] {
			in.finding = ""
			in.ended = cmp.Or(in.ended, now)
		}
	}
}

func (all *incidents) found(p *stack.Process, f *stack.Finding, now time.Time) {
	if slices.ContainsFunc(all.open, func(in *incident) bool { return in.finding == identify(p, f) }) {
		return
	}
	at := slices.IndexFunc(all.open, func(in *incident) bool { return in.pid == p.PID && in.finding == "" && len(f.Threads) > 0 })
	if at >= 0 {
		all.open[at].describe(p, f)
	} else {
		all.begin(p, now, "").describe(p, f)
	}
}

// crash saves the report of a launched command's crash.
func (all *incidents) crash(dump *stack.Dump) {
	w, p := all.watcher, &dump.Processes[0]
	if p.Crash == nil {
		return
	}
	in := &incident{entry: stack.Incident{Time: dump.Time, Kind: "crash"}}
	in.entry.Summary = fmt.Sprintf("%s (pid %d): %s", p.Name, p.PID, cmp.Or(p.Crash.Cause, p.Crash.Signal))
	in.profile = &stack.Profile{Title: p.Name, Metrics: []stack.Metric{{Name: "threads", Unit: "count"}}, Start: dump.Time}
	for _, t := range p.Threads {
		if t.TID == p.Crash.TID {
			s := stack.Sample{Task: &stack.Task{PID: p.PID, TID: t.TID, Command: p.Name, Thread: t.Name}, End: t.End, Values: []int64{1}}
			for _, f := range t.Frames {
				s.Stack = append(s.Stack, &stack.Location{Frames: []stack.Frame{f}})
				s.Stack = append(s.Stack, slices.Repeat(s.Stack[len(s.Stack)-int(f.Cycle):], int(f.Repeats))...)
			}
			in.profile.Samples = []stack.Sample{s}
			in.entry.Summary += culprit(in.profile, t.TID)
		}
	}
	w.saveDump(archive.Incident, dump.Time, dump)
	all.save(in, dump.Time, true)
	all.log(in, true)
}

func (all *incidents) save(in *incident, now time.Time, over bool) {
	end := now
	if over && !in.ended.IsZero() {
		end = in.ended
	}
	in.entry.Length = max(end.Sub(in.entry.Time), 0)
	if in.builder != nil {
		in.profile = new(*in.builder.Finish())
		in.profile.Duration = min(in.entry.Length, mostSampled)
		if in.entry.Kind == "stall" {
			in.entry.Summary = in.lead.words + culprit(in.profile, in.lead.tid)
		}
		if over || in.entry.Length > mostSampled {
			in.builder = nil
		}
	}
	in.profile.Incidents = []stack.Incident{in.entry}
	all.watcher.saveProfile(archive.Incident, in.entry.Time, in.profile)
}

func (all *incidents) log(in *incident, over bool) {
	in.logged = true
	line := calls.Incident(in.entry)
	if !over {
		line += "; not over yet"
	}
	all.watcher.options.Say(line + "; see " + archive.Name(archive.Incident, in.entry.Time, ".txt"))
}

// saveOpen brings the lengths of those that go on up to date.
func (all *incidents) saveOpen(now time.Time) {
	for _, in := range all.open {
		all.save(in, now, false)
	}
}

// endAll is for the end of the watch.
func (all *incidents) endAll(now time.Time) {
	all.saveOpen(now)
	for _, in := range all.open {
		if !in.logged {
			all.log(in, false)
		}
	}
}

// sampling reports whether an incident's profile still points into the session's caches.
func (all *incidents) sampling() bool {
	return slices.ContainsFunc(all.open, func(in *incident) bool { return in.builder != nil })
}
