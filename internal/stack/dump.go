package stack

// Schema is the version of the JSON formats.
const Schema = 1

// Root is the End of a stack whose true bottom was reached.
const Root = "root"

// A Dump is every thread of some processes, at one moment.
type Dump struct {
	Schema    int       `json:"schema"`
	Processes []Process `json:"processes"`
}

// A Process is one process of a dump.
type Process struct {
	PID        int         `json:"pid"`
	Parent     int         `json:"ppid,omitempty"`
	Name       string      `json:"name"`
	Exe        string      `json:"exe"`
	Arch       string      `json:"arch"`
	Warnings   []string    `json:"warnings"`
	Threads    []Thread    `json:"threads"`
	Goroutines []Goroutine `json:"goroutines"`
	Deadlocks  [][]int     `json:"deadlocks"` // each a cycle of TIDs
}

// A Thread is one thread of a dump. Threads with the same stack may share one Frames.
type Thread struct {
	TID   int    `json:"tid"`
	Name  string `json:"name"`
	State string `json:"state"` // running, sleeping, disk sleep, stopped, traced, zombie, ...
	// End is Root, or a short fixed phrase for why the stack stops early; EndDetail has the particulars.
	End       string  `json:"end"`
	EndDetail string  `json:"end_detail,omitempty"`
	Frames    []Frame `json:"frames"` // innermost first

	Syscall   *Syscall       `json:"syscall,omitempty"`
	Wait      *Wait          `json:"wait,omitempty"`
	Holds     []string       `json:"holds,omitempty"` // a runtime's locks, such as "GIL"
	Registers map[string]Hex `json:"registers,omitempty"`
}

// A Syscall is the system call that a thread is in.
type Syscall struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	Args   [6]Hex `json:"args"`
}

// A Wait is what a blocked thread waits for.
type Wait struct {
	What  string `json:"what"`            // in words: "read on fd 5 (pipe)", "mutex ledger", "GIL"
	Owner int    `json:"owner,omitempty"` // the TID that must act before the wait can end
}

// A Goroutine is one goroutine of a dump. Those with the same stack may share one Frames.
type Goroutine struct {
	ID      uint64  `json:"id"`
	State   string  `json:"state"`
	End     string  `json:"end"`
	Frames  []Frame `json:"frames"`
	Creator *Frame  `json:"created_by,omitempty"`
	TID     int     `json:"tid,omitempty"`    // the thread that runs it
	System  bool    `json:"system,omitempty"` // it is the runtime's own
	Moved   bool    `json:"moved,omitempty"`  // it ran while it was being read
}
