package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/procfs"
)

// maxEpollTable bounds the table of descriptors of a process whose epoll sets are read:
// the kernel keeps the program out of a set for as long as it takes to list it.
const maxEpollTable = 8192

// epoll gives "fd 5, watching fd 7 (pipe)".
func (t *target) epoll(fd int32) string {
	if t.epolls[fd] == "" {
		t.epolls[fd] = fmt.Sprint("fd ", fd, t.watched(fd))
	}
	return t.epolls[fd]
}

func (t *target) watched(epoll int32) string {
	if t.proc == nil || procfs.Status(t.file("status")).Int("FDSize") > maxEpollTable {
		return ""
	}
	info := t.file(fmt.Sprint("fdinfo/", epoll))
	var fds []int32
	for line := range strings.Lines(string(info)) {
		var fd int32
		if _, err := fmt.Sscanf(line, "tfd: %d", &fd); err == nil {
			fds = append(fds, fd)
		}
	}
	slices.Sort(fds)
	switch {
	case len(fds) == 0: // gVisor, for one, never lists them
		return ""
	case len(fds) > maxNamedDescriptors:
		return fmt.Sprintf(", watching %d fds (%s)", len(fds), t.kindsOf(fds))
	}
	names := make([]string, len(fds))
	for i, fd := range fds {
		names[i] = t.fd(fd)
	}
	return ", watching " + strings.Join(names, ", ")
}

// kindsOf gives "listening on 0.0.0.0:80, 50 tcp, 1 pipe": the servers, and a count of the rest.
func (t *target) kindsOf(fds []int32) string {
	const maxKinds = 6
	var kinds []string
	counts := map[string]int{}
	for _, fd := range fds[:min(len(fds), maxDescriptors)] {
		what := t.descriptor(fd)
		if strings.HasPrefix(what, listening) && len(kinds) < maxNamedDescriptors {
			kinds = append(kinds, what)
			continue
		}
		kind, _, _ := strings.Cut(what, " ")
		counts[cmp.Or(kind, "closed")]++
	}
	for _, kind := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		kinds = append(kinds, fmt.Sprint(counts[kind], " ", kind))
	}
	if len(kinds) > maxKinds || len(fds) > maxDescriptors {
		kinds = append(kinds[:min(len(kinds), maxKinds)], "and more")
	}
	return strings.Join(kinds, ", ")
}
