// Package session does the commands' work: it captures threads, unwinds the
// copies and names the addresses, and returns plain data.
//
// The commands share these, each built on the one before:
//
//	session   the options and caches of one run (session.go, namer.go)
//	program   an address space that can be unwound, live or in a core (program.go, runtimes.go)
//	live      a program that is running, and the capture of its threads (live.go, read*.go)
//
// A command's files begin with its name:
//
//	dump*     one reading of every thread, explained
//	record*   when to sample and when to end, for PIDs or a launched command; it drives a sampler
//	sampler*  which threads a tick reads, and what each counts for
//	trace*    a reading at each hit that package engine reports
//
// A sampler and a trace add their readings up in a tally.
package session

import (
	"regexp"
	"syscall"

	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// Options are what all the commands share.
type Options struct {
	Symbols symbols.Options
	Unwind  unwind.Options
	Stop    StopPolicy
	Thread  *regexp.Regexp // matches the names or IDs of the threads wanted; nil for all
	Follow  bool           // take the descendants of a PID too

	Internals          bool // keep runtimes' own frames
	Args, Locals, Regs bool
}

// A Target is running processes, or else a command to launch.
type Target struct {
	PIDs    []int
	Command []string
}

// A StopPolicy says when a thread may be stopped.
type StopPolicy int

// The policies.
const (
	// StopAuto stops running threads, and a blocked one only if it must and its call survives that.
	StopAuto StopPolicy = iota
	// StopNever makes no ptrace call.
	StopNever
	// StopAlways stops blocked threads too, whatever that does to their calls.
	StopAlways
)

// A session is the state of one command, shared by all the processes that it looks at.
type session struct {
	Options
	modules *symbols.Cache
	rules   *unwind.Cache
	names   *namer
	capture ptrace.Capture
	cost    cost
	// repeated is set when threads are read again and again, so that what is known of them can go stale.
	repeated bool
}

func newSession(options Options) *session {
	s := &session{Options: options, modules: symbols.NewCache(options.Symbols), rules: unwind.NewCache()}
	// Go's handler would run at every stop. By default the kernel drops the signal at its source.
	_ = tracee.SwapSigaction(uintptr(syscall.SIGCHLD), &tracee.Sigaction{}, nil)
	s.names = newNamer(s.rules)
	if options.Args || options.Locals {
		s.capture.Float = make([]byte, 0, 1024)
	}
	return s
}

func (s *session) close() { _ = s.modules.Close() }
