package engine

import (
	"io"
	"os"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// A writer writes a process's memory, whatever its protections.
type writer interface {
	io.WriterAt
	io.Closer
}

func openWriter(p *ptrace.Process) (writer, error) {
	if !kernel.CanWriteMemory() {
		return tracee.Poker(p.PID()), nil
	}
	return os.OpenFile(p.Dir()+"/mem", os.O_WRONLY, 0) // even a nil file can be closed
}
