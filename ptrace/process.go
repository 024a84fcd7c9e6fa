// Package ptrace reads a live process: its threads, mappings and memory, and a
// capture of each thread's registers and stack.
//
// A blocked thread is read without being stopped: see [Thread.Peek]. A running
// one is stopped alone, only for the copy: see [Tracer.Stop]. If the caller dies
// at any moment, the target is not left stopped and loses no signal.
//
// A capture goes on to package unwind, whose example has the whole way from a PID to a stack.
//
// Nothing here is safe for concurrent use, not even [Process.ReadAt].
package ptrace

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// ErrGone means that a thread or process has exited, or that the process has executed another program.
var ErrGone = tracee.ErrGone

// A Process is one program running in a live process. It never comes to stand for
// another: after an exit or an exec its methods fail, even if the PID lives on.
type Process struct {
	pid     int
	arch    *regs.Arch
	tasks   *procfs.Dir
	memory  int // the descriptor of the mem file, unless it is shared
	through int // a live thread; the leader's files are empty once it has exited
	threads map[int]*Thread
	// forked says that it has executed nothing since its fork. If that was a vfork,
	// the memory is its parent's, and does not go away with the program.
	forked bool
	// auxv tells this program from the next where the mem file does not, as under gVisor, or is not kept open.
	auxv string
	// started, if set, says that there were no descriptors to spare. It tells the process from a later one with its PID.
	started uint64

	mappings vmem.Map
	// A read between the main stack and the mapping below it would grow the stack.
	gapStart, gapEnd uint64
	capturing        bool // a thread may be waiting, so the mappings are not read again

	stub    tracee.Stub
	fragile fragileThreads
	// lastingTracer is another tracer that has not let go when we waited for it.
	lastingTracer int

	scratch []byte // for the text of /proc files
}

// Open opens a process by its PID, or by the ID of any of its threads. The process does not notice.
func Open(id int) (*Process, error) {
	if err := cmp.Or(procfs.CheckOurs(), kernel.Check()); err != nil {
		return nil, err
	}
	status, err := procfs.ReadStatus(id)
	if err != nil {
		return nil, goneIfMissing(err)
	}
	p := &Process{pid: status.Int("Tgid"), memory: -1, threads: map[int]*Thread{}}
	p.tasks, err = procfs.OpenDir(procfs.Path(p.pid) + "/task")
	if err != nil {
		return nil, goneIfMissing(err)
	}
	p.through, p.forked = p.pid, p.stillForked()
	if err := p.throughLiveThread(p.openMemory); err != nil {
		_ = p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Process) openMemory(dir string) error {
	exe, err := p.tasks.Open(dir + "exe")
	if err != nil {
		return err
	}
	defer unix.Close(exe)
	var header [20]byte
	if _, err := unix.Pread(exe, header[:], 0); err != nil {
		return fmt.Errorf("reading the executable: %w", err)
	}
	machine := elf.Machine(binary.LittleEndian.Uint16(header[18:]))
	p.arch, err = regs.ForELF(machine, elf.Class(header[elf.EI_CLASS]))
	if err != nil {
		return err
	}
	if !kernel.HasSyscallFile() || !p.tasks.Held() {
		p.auxv = p.readAuxv(dir)
	}
	p.memory, err = p.tasks.Open(dir + "mem")
	if err == nil && !p.tasks.Held() {
		leader, _ := p.Thread(p.pid).stat()
		_ = unix.Close(p.memory)
		p.memory, p.started = -1, max(leader.Started, 1)
	}
	return err
}

// throughLiveThread calls read with a thread's directory, and with the others'
// if that thread has exited.
func (p *Process) throughLiveThread(read func(dir string) error) error {
	try := func(tid int) error {
		err := goneIfMissing(read(strconv.Itoa(tid) + "/"))
		if errors.Is(err, fs.ErrPermission) && p.exiting(tid) {
			return ErrGone // the kernel hands a dying thread's files to root
		}
		return err
	}
	err := try(p.through)
	if !errors.Is(err, ErrGone) {
		return err
	}
	tids, _ := p.tasks.IDs()
	for _, tid := range tids {
		err = try(tid)
		if !errors.Is(err, ErrGone) {
			p.through = tid
			break
		}
	}
	return err
}

// exiting reports whether a thread has let go of its memory.
func (p *Process) exiting(tid int) bool {
	status, err := p.tasks.Read(strconv.Itoa(tid)+"/status", nil)
	return err != nil || procfs.Status(status).Field("VmSize") == ""
}

// Close releases the descriptors of the process and its threads.
func (p *Process) Close() error {
	for _, t := range p.threads {
		t.close()
	}
	p.tasks.Close()
	sharedMemory.release(p)
	if p.memory < 0 {
		return nil
	}
	err := unix.Close(p.memory)
	p.memory = -1
	return err
}

// PID returns the ID of the process.
func (p *Process) PID() int { return p.pid }

// Arch returns the architecture of the program.
func (p *Process) Arch() *regs.Arch { return p.arch }

// Dir returns a directory in /proc through which the process's root, exe and
// descriptors can be reached. It is another thread's if the leader has exited.
func (p *Process) Dir() string { return procfs.Path(p.through) }

// Mappings reads the mappings anew. Captures are bounded by the last ones read.
func (p *Process) Mappings() (vmem.Map, error) {
	err := p.throughLiveThread(func(dir string) (err error) {
		p.scratch, err = p.tasks.Read(dir+"maps", p.scratch)
		if err == nil && len(p.scratch) == 0 {
			return ErrGone
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	mappings := procfs.ParseMaps(p.scratch)
	if !p.Alive() {
		return nil, ErrGone // what was read belongs to the next program
	}
	p.mappings, p.gapStart, p.gapEnd = mappings, 0, 0
	for i, m := range p.mappings {
		if m.Path == "[stack]" && i > 0 {
			p.gapStart, p.gapEnd = p.mappings[i-1].End, m.Start
		}
	}
	return p.mappings, nil
}

// Alive reports whether the program is still there: it has neither exited nor executed another.
func (p *Process) Alive() bool {
	if p.started != 0 {
		leader, _ := p.Thread(p.pid).stat()
		return leader.Started == p.started && (leader.Forked || !p.forked) && p.sameAuxv()
	}
	// An address space fails this read, and one that is gone reads as empty.
	var b [1]byte
	n, err := unix.Pread(p.memory, b[:], 0)
	return (n == 1 || err == unix.EIO) && (!p.forked || p.stillForked()) &&
		(p.auxv == "" || p.sameAuxv())
}

func (p *Process) sameAuxv() bool { return p.auxv == p.readAuxv(strconv.Itoa(p.through)+"/") }

func (p *Process) readAuxv(dir string) string {
	auxv, _ := p.tasks.Read(dir+"auxv", nil)
	return string(auxv)
}

func (p *Process) stillForked() bool {
	stat, _ := p.Thread(p.pid).stat()
	return stat.Forked
}

func goneIfMissing(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) {
		return ErrGone
	}
	return err
}
