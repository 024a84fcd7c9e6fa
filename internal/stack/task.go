package stack

import "time"

// A TaskKind is a kind of work that a runtime schedules by itself.
type TaskKind string

// The kinds of task. Goroutines have a list of their own.
const (
	KindGoroutine     TaskKind = "goroutine"
	KindAsyncio       TaskKind = "asyncio"
	KindGreenlet      TaskKind = "greenlet"
	KindVirtualThread TaskKind = "virtual-thread"
	KindFiber         TaskKind = "fiber"
	KindAsync         TaskKind = "async"
)

// Noun is what one such task is called in a sentence.
func (k TaskKind) Noun() string {
	switch k {
	case "":
		return "thread"
	case KindAsyncio:
		return "task"
	case KindVirtualThread:
		return "virtual thread"
	case KindAsync:
		return "async function"
	}
	return string(k)
}

// A Coroutine is one task of a dump. Those with the same stack may share one Frames.
type Coroutine struct {
	ID      uint64            `json:"id"`
	Kind    TaskKind          `json:"kind,omitempty"` // empty in the list of goroutines
	Name    string            `json:"name,omitempty"`
	State   string            `json:"state"`
	End     string            `json:"end"`
	Frames  []Frame           `json:"frames"`
	Creator *Frame            `json:"created_by,omitempty"`
	TID     int               `json:"tid,omitempty"`    // the thread that runs it
	System  bool              `json:"system,omitempty"` // it is the runtime's own
	Moved   bool              `json:"moved,omitempty"`  // it ran while it was being read
	Wait    *Wait             `json:"wait,omitempty"`
	Waited  time.Duration     `json:"waited_ns,omitempty"` // where the runtime knows
	Labels  map[string]string `json:"labels,omitempty"`
	// AwaitedBy is the tasks that wait for its end.
	AwaitedBy []Owner `json:"awaited_by,omitempty"`
}
