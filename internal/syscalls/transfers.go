package syscalls

import "golang.org/x/sys/unix"

// A Transfer says where a call that moves bytes has its arguments. The kernel ends
// such a call early, with the count so far, when its thread has to stop.
type Transfer struct {
	Shape   Shape
	Receive bool // the bytes come from File
	// These are indexes of arguments, or -1. Flags is of send or receive, if Socket is set.
	File, Data, Count, Flags int
	Socket                   bool
	// NoWait is the flag that keeps the call from blocking.
	NoWait uint64
}

// A Shape is what a transfer's Data is.
type Shape int

// The shapes of a transfer.
const (
	Buffer  Shape = iota // an address
	Vector               // Count iovecs
	Message              // a msghdr
	Source               // another file, with the address of its offset in the next argument
)

// Transfer describes the call, if it is one.
func (c *Call) Transfer() (t Transfer, ok bool) {
	t = Transfer{Data: 1, Count: 2, Flags: -1}
	switch name := c.operation(); name {
	case "write":
	case "read", "pread64":
		t.Receive = true
	case "getrandom":
		t.Receive, t.File, t.Data, t.Count = true, -1, 0, 1
	case "writev", "readv", "preadv":
		t.Shape, t.Receive = Vector, name != "writev"
	case "pwritev2", "preadv2":
		t.Shape, t.Receive, t.Flags, t.NoWait = Vector, name == "preadv2", 5, unix.RWF_NOWAIT
	case "sendto", "recvfrom":
		t.Socket, t.Receive, t.Flags, t.NoWait = true, name == "recvfrom", 3, unix.MSG_DONTWAIT
	case "sendmsg", "recvmsg":
		t.Shape, t.Count = Message, -1
		t.Socket, t.Receive, t.Flags, t.NoWait = true, name == "recvmsg", 2, unix.MSG_DONTWAIT
	case "sendfile", "sendfile64":
		t.Shape, t.Count = Source, 3
	case "copy_file_range":
		t.Shape, t.File, t.Data, t.Count = Source, 2, 0, 4
	case "splice":
		t.Shape, t.File, t.Data, t.Count, t.Flags = Source, 2, 0, 4, 5
	default:
		return t, false
	}
	return t, true
}

// MayBeCutShort reports whether a stop may have ended the call early, as far as its registers tell.
func (c *Call) MayBeCutShort(result int64) bool {
	if result <= 0 {
		return false
	}
	fewerThan := func(arg int) bool { return uint64(result) < c.Args[arg] }
	if t, ok := c.Transfer(); ok {
		const randomBlock = 64 // the smallest piece between which a device looks for signals
		switch {
		case c.Packed():
			return true
		case t.Flags >= 0 && c.Args[t.Flags]&t.NoWait != 0:
			return false
		case t.Receive && t.Socket && c.Args[t.Flags]&unix.MSG_WAITALL == 0, t.Receive && !t.Socket && result%randomBlock != 0:
			return false
		}
		return t.Shape == Vector || t.Shape == Message || fewerThan(t.Count)
	}
	switch known(c.Arch, c.Number) {
	case "socketcall":
		return c.operation() == "sendmmsg" || c.operation() == "recvmmsg"
	case "sendmmsg":
		return fewerThan(2) && c.Args[3]&unix.MSG_DONTWAIT == 0
	case "recvmmsg", "recvmmsg_time64":
		return fewerThan(2) && c.Args[3]&(unix.MSG_DONTWAIT|unix.MSG_WAITFORONE) == 0
	case "io_getevents", "io_pgetevents", "io_pgetevents_time64":
		return fewerThan(1)
	case "io_uring_enter": // having submitted, it reports that, whether or not its wait was ended
		const getEvents = 1
		return c.Args[3]&getEvents != 0 && uint32(c.Args[2]) != 0
	}
	return false
}
