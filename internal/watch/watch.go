// Package watch records without end: it saves a profile of each period, and a dump of each incident.
package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/archive"
	"github.com/fpstack/fpstack/internal/fleet"
	"github.com/fpstack/fpstack/internal/record"
	"github.com/fpstack/fpstack/internal/report/dumpview"
	"github.com/fpstack/fpstack/internal/report/pprof"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
)

// Options say what to save, and where.
type Options struct {
	Record record.Options
	Dir    string
	Every  time.Duration
	Stall  time.Duration
	Keep   archive.Keep
	// Name, if set, finds the targets for as long as the watch lasts.
	Name   *regexp.Regexp
	Pusher *fleet.Pusher // may be nil
	Listen string        // an address, or empty
	Say    func(string)
}

type watcher struct {
	options   *Options
	files     *archive.Writer
	server    *fleet.Server // may be nil
	control   *record.Control
	requested chan os.Signal

	stalls    stalls
	incidents incidents
	finder    finder
	service   string    // the name of the first process seen
	renewed   time.Time // when the session's caches were last emptied
}

// Run watches until the target ends, or we are told to. wait is that of a [record.Recording].
func Run(ctx context.Context, spec target.Spec, options Options) (wait func() int, err error) {
	w := &watcher{options: &options, requested: make(chan os.Signal, 1), renewed: time.Now()}
	w.incidents.watcher, w.stalls.watcher = w, w
	if options.Listen != "" {
		if w.server, err = fleet.Listen(options.Listen); err != nil {
			return nil, err
		}
		defer w.server.Close()
		options.Say(fmt.Sprintf("serving http://%s/debug/pprof/profile", w.server.Addr))
	}
	if w.files, err = archive.NewWriter(options.Dir, options.Keep, options.Say); err != nil {
		return nil, err
	}
	stopPushing := w.startPushing()
	signal.Notify(w.requested, unix.SIGUSR1)

	recording := options.Record
	recording.Supervise, recording.Outlast = w.supervise, options.Name != nil
	recording.Dumped, recording.Warn = w.incidents.crash, options.Say
	recording.Target.Symbols.Offline = true // a download would hold up the sampling
	recording.Sampling.AlwaysWaits, recording.Sampling.Thrift = true, options.Stall/2
	// A stall must span several ticks.
	recording.Sampling.Frequency = max(recording.Sampling.Frequency, int(5*time.Second/options.Stall))
	result, err := record.Run(ctx, spec, recording)
	if err == nil {
		wait = result.Wait
		if result.Crash != nil {
			w.incidents.crash(result.Crash)
		}
		w.savePeriod(result.Profile)
	}
	err = errors.Join(err, w.files.Close())
	stopPushing()
	return wait, err
}

// startPushing returns the way to stop, which gives the last period a short chance.
func (w *watcher) startPushing() (stop func()) {
	const lastChance = 3 * time.Second
	pusher := w.options.Pusher
	if pusher == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { pusher.Run(ctx, w.files.Unsent) })
	return func() {
		timer := time.AfterFunc(lastChance, cancel)
		defer timer.Stop()
		close(w.files.Unsent)
		running.Wait()
		cancel()
	}
}

// supervise does what is due between two ticks, and returns how soon it wants its next turn.
func (w *watcher) supervise(control *record.Control) time.Duration {
	const usually, duringAnIncident = 400 * time.Millisecond, 20 * time.Millisecond
	w.control = control
	s, now := control.Sampler, time.Now()
	if control.Last {
		w.incidents.endAll(now)
		return 0
	}
	if w.options.Name != nil {
		w.finder.find(s, w.options.Name, w.options.Say)
	}
	w.stalls.check(now)
	w.incidents.check(now)
	asked := len(w.requested) > 0
	if asked {
		<-w.requested
		w.dumpOnRequest(now)
	}
	periodOver := asked || s.Elapsed() >= w.options.Every
	if w.server != nil && (periodOver || w.server.Due(now)) {
		w.server.Give(s.Fresh(), now)
	}
	if periodOver {
		w.endPeriod(now)
	}
	if w.stalls.urgent {
		return duringAnIncident
	}
	return min(usually, w.options.Every-s.Elapsed())
}

func (w *watcher) endPeriod(now time.Time) {
	// The caches hold every file that was ever seen. They are emptied now and then, but not under an incident's profile.
	const renewEvery, manyModules = 10 * time.Minute, 200
	s := w.control.Sampler
	renew := (now.Sub(w.renewed) > renewEvery || s.ModulesSeen() > manyModules) && !w.incidents.sampling()
	if renew {
		w.renewed = now
		w.stalls.dropSamples()
	}
	w.savePeriod(s.Rotate(renew))
	w.incidents.saveOpen(now)
}

func (w *watcher) savePeriod(p *stack.Profile) {
	if len(p.Samples) == 0 && p.Waits == nil {
		return // there was no target
	}
	commands := commandsOf(p)
	w.service = cmp.Or(w.service, commands[0])
	if w.options.Name != nil {
		p.Title = strings.Join(commands, ", ")
	}
	w.saveProfile(archive.Period, p.Start, p)
	if w.options.Pusher != nil && len(p.Samples) > 0 {
		public := fleet.Public(p)
		public.Title = w.service
		w.saveProfile(archive.Unsent, p.Start, public)
	}
}

// commandsOf returns the names of a profile's first few commands, the oldest process's first.
func commandsOf(p *stack.Profile) (names []string) {
	const most = 4
	first := map[string]int{}
	for ; p != nil; p = p.Waits {
		for _, s := range p.Samples {
			pid := cmp.Or(s.Task.PID, math.MaxInt)
			first[s.Task.Command] = min(cmp.Or(first[s.Task.Command], pid), pid)
		}
	}
	names = slices.SortedFunc(maps.Keys(first), func(a, b string) int { return cmp.Or(cmp.Compare(first[a], first[b]), cmp.Compare(a, b)) })
	return names[:min(len(names), most)]
}

func (w *watcher) saveProfile(kind archive.Kind, at time.Time, p *stack.Profile) {
	w.files.Save(archive.Name(kind, at, ".pb.gz"), func(out io.Writer) error { return pprof.Write(out, p) })
}

func (w *watcher) saveDump(kind archive.Kind, at time.Time, dump *stack.Dump) {
	view := dumpview.Options{Internals: w.options.Record.Target.Internals}
	w.files.Save(archive.Name(kind, at, ".json"), func(out io.Writer) error { return dumpview.JSON(out, dump) })
	w.files.Save(archive.Name(kind, at, ".txt"), func(out io.Writer) error { return dumpview.Text(out, dump, view) })
}

func (w *watcher) dumpOnRequest(now time.Time) {
	pids := slices.Sorted(slices.Values(w.control.Sampler.PIDs()))
	if dump := w.control.Dump(pids, true); dump != nil {
		w.saveDump(archive.Dump, now, dump)
		w.options.Say("wrote the period, and " + archive.Name(archive.Dump, now, ".txt"))
	}
}
