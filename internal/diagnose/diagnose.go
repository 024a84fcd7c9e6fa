// Package diagnose says what is wrong with a process: what each thread waits for,
// which waits can never end, why it crashed, and why an address cannot be read.
//
// It needs no debug information. A blocked thread's system call gives the address
// of a lock, and the lock's own memory gives its owner. A core file is read the
// same way; only what comes from /proc (descriptors, kernel frames) is then absent.
package diagnose

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
)

// Explain fills in the waits, findings and crashes of processes. It takes them
// together, since a deadlock may span several.
func Explain(processes []*snapshot.Process) {
	targets := make([]*target, len(processes))
	for i, p := range processes {
		targets[i] = newTarget(p, targets)
		defer targets[i].close()
	}
	var g graph
	for _, t := range targets {
		t.Command = t.command()
		t.explainRustWaits()
		t.explainWaits()
		g.add(t)
		t.addKernelFrames()
		t.explainEnds()
		if t.Signal != nil {
			t.Crash = t.crash(parseSignal(t.Signal.TID, t.Signal.Info, t.Signal.WordSize))
		}
	}
	g.report()
}

// A target is a process under diagnosis.
type target struct {
	*snapshot.Process
	memory remote.Reader
	arch   *regs.Arch
	proc   *procfs.Dir // nil for a core
	ids    *threadIDs
	peers  []*target // all the processes of the dump
	seen
}

// seen holds what was looked up for one thread and may serve the next. A second look starts without it.
type seen struct {
	futexes     map[futexCall]verdict
	primitives  map[*stack.Frame]primitive
	descriptors map[int32]string
	epolls      map[int32]string
	sockets     map[string]map[string]string // by table, then by inode
	fileLocks   []fileLock
	children    []int
	pipes       map[pipeEnd]bool
}

func newTarget(p *snapshot.Process, peers []*target) *target {
	source := p.Space.Target()
	t := &target{Process: p, peers: peers, memory: remote.New(p.Memory, source.Arch), arch: source.Arch}
	if source.Proc != "" {
		// If the process has just gone, it is like a core of which nothing can be confirmed.
		t.proc, _ = procfs.OpenDir(source.Proc)
	}
	t.forget()
	return t
}

func (t *target) forget() {
	t.ids = nil
	t.seen = seen{
		futexes: map[futexCall]verdict{}, primitives: map[*stack.Frame]primitive{},
		descriptors: map[int32]string{}, epolls: map[int32]string{}, sockets: map[string]map[string]string{},
	}
}

func (t *target) close() {
	if t.proc != nil {
		t.proc.Close()
	}
}

// file returns a file of the process's directory in /proc, or nil.
func (t *target) file(name string) []byte {
	if t.proc == nil {
		return nil
	}
	text, _ := t.proc.Read(name, nil)
	return text
}

func (t *target) threadFile(tid int, name string) []byte {
	return t.file("task/" + strconv.Itoa(tid) + "/" + name)
}

func (t *target) command() []string {
	if t.proc == nil {
		return nil
	}
	fd, err := t.proc.Open("cmdline")
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var text [maxText + 1]byte
	n, _ := unix.Read(fd, text[:])
	// A program that sets its own title pads it.
	if words := strings.TrimRight(string(text[:max(n, 0)]), "\x00 "); words != "" {
		return strings.Split(printable.Cut(words, maxText), "\x00")
	}
	return nil
}

func (t *target) explainEnds() {
	if !t.Live() { // a core says itself what it lacks
		return
	}
	inspector := NewInspector(t.Space)
	for i := range t.Threads {
		thread := &t.Threads[i]
		if thread.End.Reason != unwind.NotCopied {
			continue
		}
		if reason := inspector.WhyUnreadable(thread.End.Addr); reason != "" {
			thread.EndDetail = stack.Hex(thread.End.Addr).String() + " cannot be read: " + reason
		}
	}
}
