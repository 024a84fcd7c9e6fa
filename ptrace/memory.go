package ptrace

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// sharedMemory is one descriptor for the mem files of all the processes that could not have their own.
var sharedMemory memorySlot

type memorySlot struct {
	sync.Mutex
	user *Process
	fd   int
}

func (s *memorySlot) openFor(p *Process) bool {
	if s.user == p {
		return true
	}
	fd, err := p.tasks.Open(strconv.Itoa(p.through) + "/mem")
	if err != nil {
		return false
	}
	if !p.Alive() { // what was opened belongs to the next program
		_ = unix.Close(fd)
		return false
	}
	if s.user != nil {
		_ = unix.Close(s.fd)
	}
	s.user, s.fd = p, fd
	return true
}

func (s *memorySlot) release(p *Process) {
	s.Lock()
	defer s.Unlock()
	if s.user == p {
		_ = unix.Close(s.fd)
		s.user = nil
	}
}

// ReadAt reads memory at an address. Pages that are not resident are faulted in,
// as they would be for the process itself. Where memory ends, it returns
// the bytes before that and EFAULT.
func (p *Process) ReadAt(buf []byte, addr int64) (int, error) {
	want := len(buf)
	buf = buf[:p.upToGap(uint64(addr), want)]
	fd := p.memory
	if p.started != 0 {
		sharedMemory.Lock()
		defer sharedMemory.Unlock()
		if !sharedMemory.openFor(p) {
			return 0, ErrGone
		}
		fd = sharedMemory.fd
	}
	n := 0
	for n < len(buf) {
		// mem rather than process_vm_readv, which can hang on a userfaultfd page and goes by PID.
		got, err := unix.Pread(fd, buf[n:], addr+int64(n))
		if err == unix.EINTR {
			continue
		}
		if err != nil {
			break
		}
		if got == 0 {
			return n, ErrGone
		}
		n += got
	}
	if n < want {
		return n, unix.EFAULT
	}
	return n, nil
}

// upToGap cuts a read short where it would enter the gap below the main stack, and so grow that stack.
func (p *Process) upToGap(addr uint64, size int) int {
	enters := func() bool { return addr < p.gapEnd && addr+uint64(size) > p.gapStart }
	if !p.capturing && (p.mappings == nil || enters()) {
		_, _ = p.Mappings() // the stack may have grown by itself, or something else been mapped there
	}
	if enters() {
		return int(p.gapStart - min(addr, p.gapStart))
	}
	return size
}
