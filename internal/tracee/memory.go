package tracee

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/regs"
)

// Memory is the memory of the stopped thread with this ID.
type Memory int

// ReadAt implements [io.ReaderAt].
func (m Memory) ReadAt(buf []byte, addr int64) (int, error) {
	if len(buf) == 0 {
		return 0, nil
	}
	// A container may allow ptrace and forbid this faster call.
	if n, _ := unix.ProcessVMReadv(int(m), localVector(buf), remoteVector(uint64(addr), buf), 0); n == len(buf) {
		return n, nil
	}
	return unix.PtracePeekData(int(m), uintptr(addr), buf)
}

func localVector(buf []byte) []unix.Iovec {
	return []unix.Iovec{{Base: &buf[0], Len: uint64(len(buf))}}
}

func remoteVector(addr uint64, buf []byte) []unix.RemoteIovec {
	return []unix.RemoteIovec{{Base: uintptr(addr), Len: len(buf)}}
}

func (m Memory) read(addr uint64, size int) ([]byte, error) {
	buf := make([]byte, size)
	_, err := m.ReadAt(buf, int64(addr))
	return buf, err
}

// Words reads so many pointer-sized words.
func (m Memory) Words(arch *regs.Arch, addr uint64, count int) ([]uint64, error) {
	buf, err := m.read(addr, count*arch.WordSize)
	words := make([]uint64, count)
	for i := range words {
		words[i] = arch.Word(buf[i*arch.WordSize:])
	}
	return words, err
}

// integer reads what the kernel has just read as a call's argument; zero if that is gone.
func (m Memory) integer(addr uint64, size int) uint64 {
	var word [8]byte
	_, _ = m.ReadAt(word[:size], int64(addr))
	return binary.LittleEndian.Uint64(word[:])
}

// write writes where the thread itself could.
func (m Memory) write(addr uint64, data []byte) bool {
	n, _ := unix.ProcessVMWritev(int(m), localVector(data), remoteVector(addr, data), 0)
	return n == len(data)
}

// poke writes whatever the page's permissions are.
func (m Memory) poke(addr uint64, data []byte) error {
	_, err := unix.PtracePokeData(int(m), uintptr(addr), data)
	return err
}
