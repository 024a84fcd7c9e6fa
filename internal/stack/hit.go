package stack

import "time"

// A Hit is a thread at a probe.
type Hit struct {
	Time     time.Time      `json:"time"`
	Elapsed  time.Duration  `json:"elapsed_ns"` // since the probes were armed
	PID      int            `json:"pid"`
	TID      int            `json:"tid"`
	Duration *time.Duration `json:"duration_ns,omitempty"` // of a call that has returned
	Command  string         `json:"process"`
	Thread   string         `json:"thread"`
	Probe    string         `json:"probe"` // the one place, where the probe is a pattern
	Args     []HitArg       `json:"-"`
	Frames   []Frame        `json:"frames"`
	End      string         `json:"end"`
}

// A HitArg is an argument of a Hit.
type HitArg struct {
	Name string
	// Value is a uint64, an int64, a float64, a Hex, a string or a time.Duration; nil if it could not be read.
	Value any
}
