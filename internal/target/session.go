// Package target reads one process, live or in a core: it captures threads, walks
// their stacks, and lets the language runtimes add their frames.
//
// A [Session] has the caches that all the processes of a run share. A [Program] is an
// address space that can be unwound, and a [Live] is one that is running. Reading one thread
// gives a [Reading]; reading them all gives a [snapshot.Process].
package target

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/symbolize"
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
	ScanHeap           bool // for suspended work that no list has
}

// CheckLive returns an error if no live thread can be read with these options.
func (o *Options) CheckLive() error {
	if o.Stop == StopNever && !kernel.HasSyscallFile() {
		return fmt.Errorf("--stop never can read nothing here: %w; leave it out", ptrace.ErrMustStop)
	}
	return nil
}

// A Spec is running processes, or else a command to launch.
type Spec struct {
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

// A Session is the state of one command, shared by all the processes that it looks at.
type Session struct {
	Options Options
	Modules *symbols.Cache
	Names   *symbolize.Symbolizer
	Cost    Cost

	rules   *unwind.Cache
	files   lang.Files
	seen    map[*symbols.Module]bool
	capture ptrace.Capture
	headers headers // of the last capture
}

// NewSession returns a session that has read nothing yet.
func NewSession(options Options) *Session {
	s := &Session{Options: options}
	s.makeCaches()
	// Go's handler would run at every stop. By default the kernel drops the signal at its source.
	_ = tracee.SwapSigaction(uintptr(syscall.SIGCHLD), &tracee.Sigaction{}, nil)
	if options.Args || options.Locals {
		s.capture.Float = make([]byte, 0, 1024)
	}
	return s
}

func (s *Session) makeCaches() {
	s.Modules, s.rules, s.files, s.seen = symbols.NewCache(s.Options.Symbols), unwind.NewCache(), lang.Files{}, map[*symbols.Module]bool{}
	s.Names = s.NewSymbolizer()
}

// NewSymbolizer returns one that shares the session's rules.
func (s *Session) NewSymbolizer() *symbolize.Symbolizer { return symbolize.New(s.rules) }

// NextProfile forgets the locations and the cost of the last one.
func (s *Session) NextProfile() {
	for module := range s.Names.Modules() {
		s.seen[module] = true
	}
	s.Names, s.Cost = s.NewSymbolizer(), Cost{}
}

// ModulesSeen is how many files the profiles have had frames in, since the caches were new.
func (s *Session) ModulesSeen() int { return len(s.seen) }

// Renew empties the caches. No Program of the session may be used afterwards.
func (s *Session) Renew() {
	s.Close()
	s.makeCaches()
}

// Close unmaps the modules.
func (s *Session) Close() { _ = s.Modules.Close() }

// Wants reports whether a thread passes the --thread filter, by its ID or by any of its names.
func (o *Options) Wants(tid int, names ...string) bool {
	if o.Thread == nil {
		return true
	}
	id := strconv.Itoa(tid)
	return o.Thread.FindString(id) == id || slices.ContainsFunc(names, o.Thread.MatchString)
}

// Descendants returns the processes below these, but not ourselves, who may be below a shell that is being looked at.
func Descendants(pids []int) []int {
	return slices.DeleteFunc(procfs.Descendants(pids), func(pid int) bool { return pid == os.Getpid() })
}
