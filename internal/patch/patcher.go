// Package patch makes probes run inside a process. It maps the [handler], and replaces
// instructions with jumps to trampolines that call it.
//
// The process needs no tracer at any moment. Code is written before anything leads to it, each change to
// the program is one write, and a journal in the process has every change before it is made. So any later
// run can find what is left, and take it out: see [Find]. The caller keeps every thread stopped during a change.
package patch

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/patch/rewrite"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// A Process is an address space that can be changed.
type Process struct {
	Arch     *regs.Arch
	Memory   io.ReaderAt
	Writer   io.WriterAt // which ignores protections
	Mappings func() (vmem.Map, error)
}

func (p *Process) write(addr uint64, data []byte) error {
	if _, err := p.Writer.WriteAt(data, int64(addr)); err != nil {
		return fmt.Errorf("the kernel does not let its code be written: %w", errors.Unwrap(err))
	}
	return nil
}

func (p *Process) holds(addr uint64, want []byte) bool {
	found := make([]byte, len(want))
	_, err := p.Memory.ReadAt(found, int64(addr))
	return err == nil && slices.Equal(found, want)
}

// A Caller has a thread of the process make system calls.
type Caller interface {
	Syscall(name string, args ...uint64) (uint64, error)
	// CreateFile makes a file in memory, which the process has open as fd until use returns.
	CreateFile(name string, use func(fd uint64, file *os.File) error) error
}

// Supports reports whether there is a handler for an architecture.
func Supports(arch *regs.Arch) bool { return handler.Exists(arch) }

// A Patcher is the handler in one process, and the patches that call it.
type Patcher struct {
	Installation
	Buffer *handler.Buffer

	sitesEnd uint64 // the offset at which the next goes
	areas    []area
	regions  map[uint64]*region // by the address of each byte that they have, and of their hops
	steps    map[uint64]rewrite.Step
	calls    map[uint32]*call // by the offset of the encoded site
	callAt   map[uint64]*call // by the address of the first instruction
}

const (
	fileName    = "fpstack"
	readWrite   = unix.PROT_READ | unix.PROT_WRITE
	readExecute = unix.PROT_READ | unix.PROT_EXEC
	anonymous   = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	noFile      = ^uint64(0)
)

// mmap returns the name of the system call.
func mmap(arch *regs.Arch) string {
	if arch == regs.I386 {
		return "mmap2"
	}
	return "mmap"
}

// Install maps the handler.
func Install(process Process, caller Caller, owner *handler.Owner) (*Patcher, error) {
	p := &Patcher{
		Installation: Installation{Process: process}, sitesEnd: handler.SitesAt,
		regions: map[uint64]*region{}, steps: map[uint64]rewrite.Step{}, calls: map[uint32]*call{}, callAt: map[uint64]*call{},
	}
	// The file comes first and takes the whole range, since it is by its name that a leftover is found.
	err := p.mapBuffer(caller, owner, func(fd uint64) (err error) {
		p.base, err = caller.Syscall(mmap(p.Arch), 0, handler.Size, readWrite, unix.MAP_SHARED, fd, 0)
		return err
	})
	for _, call := range []struct {
		name string
		args []uint64
	}{
		{mmap(p.Arch), []uint64{p.base, handler.OnAt, readExecute, anonymous | unix.MAP_FIXED, noFile, 0}},
		{mmap(p.Arch), []uint64{p.base + handler.OnAt, handler.BufferAt - handler.OnAt, readWrite, anonymous | unix.MAP_FIXED, noFile, 0}},
		{"madvise", []uint64{p.base, handler.Size, unix.MADV_DONTDUMP}},
	} {
		if err == nil {
			_, err = caller.Syscall(call.name, call.args...)
		}
	}
	if err == nil && kernel.WipesOnFork() {
		_, err = caller.Syscall("madvise", p.base+handler.OnAt, handler.BufferAt-handler.OnAt, unix.MADV_WIPEONFORK)
	}
	if err == nil {
		err = errors.Join(p.write(p.base, handler.Code(p.Arch, p.base)), p.turn(1))
	}
	if err == nil {
		return p, nil
	}
	if p.Buffer != nil {
		p.Buffer.Close()
	}
	if p.base != 0 {
		_ = p.Unmap(caller)
	}
	return nil, err
}

func (p *Patcher) mapBuffer(caller Caller, owner *handler.Owner, mapFile func(fd uint64) error) error {
	return caller.CreateFile(fileName, func(fd uint64, file *os.File) (err error) {
		p.Buffer, err = owner.Open(p.Arch, file)
		if err != nil {
			return err
		}
		return mapFile(fd)
	})
}

// Forked returns the patcher of a child, which has a copy of every patch. Its handler is off, and it has no Buffer until Start.
func (p *Patcher) Forked(child Process) *Patcher {
	c := *p
	c.Process, c.Buffer, c.areas = child, nil, slices.Clone(p.areas)
	c.regions, c.steps, c.calls, c.callAt = maps.Clone(p.regions), maps.Clone(p.steps), maps.Clone(p.calls), maps.Clone(p.callAt)
	if !kernel.WipesOnFork() {
		_ = c.turn(0) // it has yet to run; if it is gone, Start finds that out
	}
	return &c
}

// Start gives a forked child a buffer of its own, and turns its handler on.
func (p *Patcher) Start(caller Caller, owner *handler.Owner) error {
	if len(p.readJournal()) != p.entries {
		return errors.New("it was forked while its parent was being patched")
	}
	err := p.mapBuffer(caller, owner, func(fd uint64) error {
		offset := uint64(handler.BufferAt)
		if p.Arch == regs.I386 {
			offset /= 4096
		}
		_, err := caller.Syscall(mmap(p.Arch), p.base+handler.BufferAt, handler.Size-handler.BufferAt, readWrite, unix.MAP_SHARED|unix.MAP_FIXED, fd, offset)
		return err
	})
	if err == nil {
		_, err = caller.Syscall("madvise", p.base, handler.Size, unix.MADV_DONTDUMP)
	}
	if err != nil {
		return err
	}
	return p.turn(1)
}

// WhileOff runs work with the handler turned off, so that an injected call can go to a function that is patched.
func (p *Patcher) WhileOff(work func()) {
	_ = p.turn(0) // if the process is gone, work finds that out
	defer func() { _ = p.turn(1) }()
	work()
}

// Close turns the handler off, and frees our side of the buffer.
func (p *Patcher) Close() {
	if p.Buffer != nil {
		p.Buffer.Close()
		p.Buffer = nil
	}
}

// encode writes a site where the handler can read it.
func (p *Patcher) encode(site *handler.Site, in *area) (rewrite.Call, error) {
	encoded, gate := site.Encode(p.Arch)
	at := p.sitesEnd
	if at+uint64(len(encoded)) > handler.OnAt {
		return rewrite.Call{}, errTooMany
	}
	p.sitesEnd += uint64(len(encoded))
	return rewrite.Call{Site: uint32(at), Gate: in.gateAt(gate)}, p.write(p.base+at, encoded)
}

var errTooMany = errors.New("there are too many patches")
