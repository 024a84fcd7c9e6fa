package top

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// heldBytes is how much of the latest output is kept.
const heldBytes = 64 << 10

// A hold keeps our own messages and a launched command's output off the screen, and
// that command away from the keys. It replaces only the standard descriptors that are terminals.
type hold struct {
	saved   map[int]*os.File
	drained chan struct{}

	mutex   sync.Mutex
	tail    []byte
	dropped int
	out     *os.File // where output goes once it is released
}

func holdOutput() (*hold, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer write.Close()
	h := &hold{saved: map[int]*os.File{}, drained: make(chan struct{})}
	go func() {
		defer close(h.drained)
		defer read.Close()
		_, _ = io.Copy(h, read) // until the last writer is gone
	}()
	for fd, standIn := range []*os.File{null, write, write} {
		if !term.IsTerminal(fd) {
			continue
		}
		copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
		if err == nil {
			h.saved[fd] = os.NewFile(uintptr(copied), "terminal")
			err = unix.Dup3(int(standIn.Fd()), fd, 0)
		}
		if err != nil {
			h.release()
			return nil, fmt.Errorf("cannot set the terminal aside: %w", err)
		}
	}
	_ = debug.SetCrashOutput(h.saved[2], debug.CrashOptions{}) // or a panic would vanish in the pipe
	return h, nil
}

func (h *hold) Write(data []byte) (int, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.out != nil {
		return h.out.Write(data)
	}
	h.tail = append(h.tail, data...)
	excess := max(0, len(h.tail)-heldBytes)
	h.tail, h.dropped = h.tail[excess:], h.dropped+excess
	return len(data), nil
}

// release gives the descriptors back, prints what was held, and lets the rest through as it comes.
func (h *hold) release() {
	_ = debug.SetCrashOutput(nil, debug.CrashOptions{})
	out := os.Stderr
	if h.saved[1] != nil {
		out = os.Stdout
	}
	for fd, saved := range h.saved {
		_ = unix.Dup3(int(saved.Fd()), fd, 0)
		_ = saved.Close()
	}
	h.drain(100 * time.Millisecond) // so that the last words of a command that has ended come before our report
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.dropped > 0 {
		fmt.Fprintf(out, "[%d earlier bytes of output were not kept]\n", h.dropped)
	}
	if len(h.tail) > 0 { // under gVisor, an empty write to a terminal never returns
		_, _ = out.Write(h.tail)
	}
	h.out = out
}

// drain waits for the end of the output, but not for long: the command or a descendant may live on.
func (h *hold) drain(patience time.Duration) {
	select {
	case <-h.drained:
	case <-time.After(patience):
	}
}
