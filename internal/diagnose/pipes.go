package diagnose

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
)

// A pipeEnd is a pipe, as "pipe:[INODE]", and a way in which it is open.
type pipeEnd struct {
	pipe    string
	writing bool
}

// otherEnd names the other processes of the dump that could end a wait on a pipe:
// ", from process 812". Any process might have the pipe too, so this proves no deadlock.
func (t *target) otherEnd(fd int32, writing bool) string {
	if len(t.peers) == 1 || t.descriptor(fd) != "pipe" {
		return ""
	}
	pipe, _ := t.proc.Link(fmt.Sprint("fd/", fd))
	var pids []string
	for _, peer := range t.peers {
		if peer != t && peer.pipeEnds()[pipeEnd{pipe, !writing}] {
			pids = append(pids, strconv.Itoa(peer.PID))
		}
	}
	direction := ", from "
	if writing {
		direction = ", to "
	}
	switch {
	case len(pids) == 0:
		return ""
	case len(pids) == 1:
		return direction + "process " + pids[0]
	case len(pids) > maxNamedDescriptors:
		pids = append(pids[:maxNamedDescriptors], "…")
	}
	return direction + "processes " + strings.Join(pids, ", ")
}

func (t *target) pipeEnds() map[pipeEnd]bool {
	if t.pipes != nil || t.proc == nil {
		return t.pipes
	}
	t.pipes = map[pipeEnd]bool{}
	for path, link := range openFiles(t.proc.Path) {
		// The link's own permissions tell how the descriptor was opened.
		var stat unix.Stat_t
		if strings.HasPrefix(link, "pipe:") && unix.Lstat(path, &stat) == nil {
			t.pipes[pipeEnd{link, stat.Mode&unix.S_IWUSR != 0}] = true
		}
	}
	return t.pipes
}

// openFiles yields the path under /proc of each of a process's first descriptors, and what it is open on.
func openFiles(proc string) iter.Seq2[string, string] {
	return func(yield func(path, link string) bool) {
		dir, err := procfs.OpenDir(proc + "/fd")
		if err != nil {
			return
		}
		defer dir.Close()
		for _, fd := range firstDescriptors(dir) {
			name := strconv.Itoa(fd)
			if link, err := dir.Link(name); err == nil && !yield(dir.Path+"/"+name, link) {
				return
			}
		}
	}
}

// firstDescriptors lists a directory such as /proc/PID/fd, as far as the limit.
func firstDescriptors(dir *procfs.Dir) []int {
	fds, _ := dir.IDs() // which leaves out 0
	return append(fds[:min(len(fds), maxDescriptors-1)], 0)
}
