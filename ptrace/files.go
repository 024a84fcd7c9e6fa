package ptrace

import (
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
)

type threadFile int

const (
	schedstatFile threadFile = iota
	syscallFile
	statFile
	childrenFile
)

var threadFiles = [...]string{"/schedstat", "/syscall", "/stat", "/children"}

// A keptFile stays open once it has been opened often, since opening costs ten times as much as reading.
type keptFile struct {
	fd         int
	opens      int
	open, kept bool
}

// keptFiles counts the open keptFiles, which may take half of the descriptor limit.
var keptFiles atomic.Int64

// read returns the text of one of the thread's files, valid until the process's next read.
func (t *Thread) read(which threadFile) ([]byte, error) {
	const longest = 2048
	p, file := t.process, &t.files[which]
	if !file.open {
		if err := t.open(which); err != nil {
			return nil, err
		}
		defer file.done()
	}
	p.scratch = slices.Grow(p.scratch[:0], longest)[:longest]
	n, err := unix.Pread(file.fd, p.scratch, 0)
	if err != nil {
		return nil, t.explain(err)
	}
	return p.scratch[:n], nil
}

// open opens a file that is closed, for the reads until its done.
func (t *Thread) open(which threadFile) error {
	const often = 4
	fd, err := t.process.tasks.OpenThreadFile(t.TID, threadFiles[which])
	if err != nil {
		return t.explain(err)
	}
	file := &t.files[which]
	file.fd, file.open = fd, true
	file.opens++
	if file.opens > often && keptFiles.Load() < procfs.Descriptors()/2-16 {
		keptFiles.Add(1)
		file.kept = true
	}
	return nil
}

func (f *keptFile) done() {
	if !f.kept {
		procfs.CloseThreadFile(f.fd)
		f.open = false
	}
}

func (t *Thread) close() {
	for i, file := range t.files {
		if file.kept {
			procfs.CloseThreadFile(file.fd)
			keptFiles.Add(-1)
			t.files[i] = keptFile{}
		}
	}
}
