package ptrace

import "golang.org/x/sys/unix"

// ReadAt reads memory at an address. Pages that are not resident are faulted in,
// as they would be for the process itself. Where memory ends, it returns
// the bytes before that and EFAULT.
func (p *Process) ReadAt(buf []byte, addr int64) (int, error) {
	want := len(buf)
	buf = buf[:p.upToGap(uint64(addr), want)]
	n := 0
	for n < len(buf) {
		// mem rather than process_vm_readv, which can hang on a userfaultfd page and goes by PID.
		got, err := unix.Pread(p.memory, buf[n:], addr+int64(n))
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
