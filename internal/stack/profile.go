package stack

import "time"

// A Profile is stacks with weights: samples, probe hits, or what a file held.
type Profile struct {
	Title    string   // the command or processes that were profiled
	Mode     string   // "cpu", "wall", "trace" or "heap"; empty if unknown
	Metrics  []Metric // what each sample's Values mean
	Shown    int      // the index of the metric that reports show
	Period   time.Duration
	Start    time.Time
	Duration time.Duration

	Samples []Sample
	// Timeline is kept only for a format that shows it, since it grows with the duration.
	Timeline []Tick
	// Incidents are what went wrong while it was recorded, in order of time.
	Incidents []Incident
	// Notes are one-line remarks for the reader: the summary, warnings, hints.
	Notes []string
	// Waits is where the threads waited, given when a CPU profile is nearly empty.
	Waits *Profile
}

// A Metric names a value as pprof does: {"samples", "count"}, {"cpu", "nanoseconds"}.
type Metric struct{ Name, Unit string }

// A Sample is one distinct stack of one thread, with its summed values.
type Sample struct {
	Stack  []*Location // innermost first
	Task   *Task       // nil if unknown
	State  string      // of a waiting thread, with its system call: "sleeping in futex"
	End    string      // Root, or why the stack is short; empty if unknown
	Values []int64
}

// A Task is a thread under one name.
type Task struct {
	PID, TID        int
	Command, Thread string
	Title           string // what its process has written over its arguments, if anything
}

// A Location is one physical frame, shared by all the samples that pass through it.
type Location struct {
	Module *Module // nil for code that no file holds
	// Address is the ELF address that is named: for a caller, one inside its call instruction.
	Address uint64
	Frames  []Frame // innermost first, at least one; all but the last are inlined
}

// A Module is the executable part of an ELF file, in its own ELF addresses.
type Module struct {
	Path, BuildID string
	Start, End    uint64
	Offset        uint64 // of Start in the file
}

// A Tick is one sample in time.
type Tick struct {
	At     time.Duration // when it ended, since Profile.Start
	Sample int           // an index into Profile.Samples
	Weight int64         // in the shown metric
	// Length is the span before At over which Weight is spread, where samples were
	// summed over a period. If it is zero, the span is the time that Weight stands for.
	Length time.Duration
}

// An Incident is an event that a reader should see, such as a stall.
type Incident struct {
	Time    time.Time     `json:"time"` // when it began
	Length  time.Duration `json:"duration_ns"`
	Kind    string        `json:"kind"`    // one word: "stall", "deadlock", "crash"
	Summary string        `json:"summary"` // one line
}

// The values of Sample.State that are no wait in the kernel.
const (
	Running  = ""
	Runnable = "waiting for a CPU"
)
