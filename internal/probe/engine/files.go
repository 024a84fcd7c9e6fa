package engine

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// A fileLimit is how many descriptors we may have. Each process takes some, and with
// none left its probes could not be taken out. So the trace ends while there are.
type fileLimit uint64

func readFileLimit() fileLimit {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return fileLimit(limit.Cur)
}

// nearlyOut relies on the kernel handing out the lowest number that is free.
func (l fileLimit) nearlyOut() bool {
	_, _, errno := unix.RawSyscall(unix.SYS_FCNTL, uintptr(l/4*3), unix.F_GETFD, 0)
	return errno == 0
}

func (l fileLimit) advice() string {
	return fmt.Sprintf("there are too many processes and threads for a limit of %d open files: raise ulimit -n", l)
}

func (e *engine) endForLackOfFiles() {
	if e.arming {
		e.warn("the trace ends here, since %s", e.files.advice())
		e.ending, e.arming = true, false
	}
}

// shed takes the changes out of a forked child at once, and frees its descriptors, since any number of forks may be
// under way. Its patches stay, idle: only a thread at a stop can be proved to be outside them.
func (e *engine) shed(child *process) {
	e.endForLackOfFiles()
	child.space.disarm()
	child.space.close()
	child.space, child.releasing = &space{}, true
}
