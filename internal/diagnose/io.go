package diagnose

import (
	"fmt"
	"strings"

	"github.com/fpstack/fpstack/internal/stack"
)

const (
	maxNamedDescriptors = 3    // a poll or a select on more gives their count
	maxDescriptors      = 1024 // read from one of their sets
)

// ioWait explains the calls that wait on files.
func (t *target) ioWait(name string, args [6]uint64) verdict {
	fd := int32(args[0])
	on := func(verb, rest string) verdict { return waiting(stack.WaitIO, verb+" on "+t.fd(fd)+rest, false) }
	switch name {
	case "read", "readv", "pread64", "preadv", "preadv2":
		return on("read", t.otherEnd(fd, false))
	case "write", "writev", "pwrite64", "pwritev", "pwritev2":
		return on("write", t.otherEnd(fd, true))
	case "recv", "recvfrom", "recvmsg", "recvmmsg":
		return on("recv", "")
	case "send", "sendto", "sendmsg", "sendmmsg":
		return on("send", "")
	case "accept", "accept4":
		if address, ok := strings.CutPrefix(t.descriptor(fd), listening); ok {
			return waiting(stack.WaitIO, "accept on "+address, false)
		}
		return on("accept", "")
	case "connect", "fsync", "fdatasync", "syncfs", "ioctl", "getdents64", "fallocate", "ftruncate", "sendfile", "sendfile64",
		"mq_timedreceive", "mq_timedsend", "io_uring_enter":
		return on(name, "")
	case "splice", "tee":
		out := args[2]
		if name == "tee" {
			out = args[1]
		}
		return waiting(stack.WaitIO, name+" from "+t.fd(fd)+" to "+t.fd(int32(out)), false)
	case "epoll_wait", "epoll_pwait":
		return waiting(stack.WaitIO, "epoll_wait on "+t.epoll(fd), int32(args[3]) >= 0)
	case "epoll_pwait2":
		return waiting(stack.WaitIO, "epoll_wait on "+t.epoll(fd), args[3] != 0)
	case "poll":
		return t.setWait("poll", t.polled(args[0], uint32(args[1])), int32(args[2]) >= 0)
	case "ppoll":
		return t.setWait("poll", t.polled(args[0], uint32(args[1])), args[2] != 0)
	case "select", "_newselect", "pselect6":
		return t.setWait("select", t.selected(uint32(args[0]), args[1:4]), args[4] != 0)
	case "open", "creat":
		return waiting(stack.WaitIO, "open of "+t.text(args[0]), false)
	case "openat", "openat2":
		return waiting(stack.WaitIO, "open of "+t.text(args[1]), false)
	}
	return verdict{}
}

// A descriptorSet is what a poll or a select waits on.
type descriptorSet struct {
	fds     []int32
	partial bool // there are more, or the rest could not be read
}

func (t *target) setWait(verb string, set descriptorSet, timed bool) verdict {
	switch {
	case set.partial:
		return waiting(stack.WaitIO, verb+" on many fds", timed)
	case len(set.fds) > maxNamedDescriptors:
		return waiting(stack.WaitIO, fmt.Sprintf("%s on %d fds", verb, len(set.fds)), timed)
	case len(set.fds) == 0 && timed:
		return waiting(stack.WaitSleep, "sleeping on a timer", true)
	case len(set.fds) == 0:
		return waiting(stack.WaitSignal, "waiting for a signal", false)
	}
	names := make([]string, len(set.fds))
	for i, fd := range set.fds {
		names[i] = t.fd(fd)
	}
	return waiting(stack.WaitIO, verb+" on "+strings.Join(names, ", "), timed)
}

func (t *target) polled(addr uint64, count uint32) descriptorSet {
	entries := t.ints(addr, 2*int(min(count, maxDescriptors)))
	set := descriptorSet{partial: len(entries)/2 < int(count)}
	for i := 0; i < len(entries); i += 2 {
		if fd := int32(entries[i]); fd >= 0 {
			set.fds = append(set.fds, fd)
		}
	}
	return set
}

func (t *target) selected(count uint32, bitmaps []uint64) descriptorSet {
	set := descriptorSet{partial: count > maxDescriptors}
	count = min(count, maxDescriptors)
	union := make([]byte, (count+7)/8)
	for _, addr := range bitmaps {
		if addr != 0 {
			bits := t.memory.Prefix(addr, uint64(len(union)))
			set.partial = set.partial || len(bits) < len(union)
			for i, b := range bits {
				union[i] |= b
			}
		}
	}
	for fd := range int32(count) {
		if union[fd/8]>>(fd%8)&1 != 0 {
			set.fds = append(set.fds, fd)
		}
	}
	return set
}

// fd gives "fd 5 (pipe)".
func (t *target) fd(fd int32) string {
	if what := t.descriptor(fd); what != "" {
		return fmt.Sprintf("fd %d (%s)", fd, what)
	}
	return fmt.Sprint("fd ", fd)
}

// descriptor says what a descriptor is open on, or "". It never touches the file
// itself, whose file system may be the very thing that hangs.
func (t *target) descriptor(fd int32) string {
	what, ok := t.descriptors[fd]
	if ok || t.proc == nil {
		return what
	}
	what, _ = t.proc.Link(fmt.Sprint("fd/", fd))
	switch kind, rest, _ := strings.Cut(what, ":"); kind {
	case "pipe":
		what = kind
	case "socket":
		what = t.socket(fd, strings.Trim(rest, "[]"))
	case "anon_inode":
		what = strings.Trim(rest, "[]")
	}
	t.descriptors[fd] = withoutSessionID(what)
	return t.descriptors[fd]
}

// withoutSessionID cuts the name of a PHP session's file, with which anyone could take the session over.
func withoutSessionID(file string) string {
	const prefix, kept = "/sess_", 4
	at := strings.LastIndexByte(file, '/')
	if at < 0 || !strings.HasPrefix(file[at:], prefix) || len(file) <= at+len(prefix)+kept {
		return file
	}
	return file[:at+len(prefix)+kept] + "…"
}
