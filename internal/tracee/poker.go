package tracee

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
)

// A Poker writes the memory of the process with this PID where /proc cannot. What the process
// could not write itself takes a thread of it that we hold in a stop.
type Poker int

// WriteAt implements [io.WriterAt].
func (p Poker) WriteAt(data []byte, addr int64) (int, error) {
	if len(data) == 0 || Memory(p).write(uint64(addr), data) || Memory(p).poke(uint64(addr), data) == nil {
		return len(data), nil
	}
	tasks, err := procfs.OpenDir(procfs.Path(int(p)) + "/task")
	if err != nil {
		return 0, fmt.Errorf("write: %w", unix.ESRCH)
	}
	defer tasks.Close()
	tids, _ := tasks.IDs()
	for _, tid := range tids {
		if Memory(tid).poke(uint64(addr), data) == nil {
			return len(data), nil
		}
	}
	return 0, fmt.Errorf("write: %w", unix.EIO)
}

// Close does nothing.
func (Poker) Close() error { return nil }
