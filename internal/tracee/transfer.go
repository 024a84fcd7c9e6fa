package tracee

import (
	"errors"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stub"
	"github.com/fpstack/fpstack/internal/syscalls"
)

// A stop ends a large transfer early, and programs do not expect that. We cannot tell such a result from
// one that was short of itself just before the stop. So what a stop cannot have caused is left alone, and
// the rest is made in a way that does nothing if the cause lay with the file.

var (
	errNotCut       = errors.New("the call has done all that it would have")
	errCannotFinish = errors.New("the rest of the call cannot be made alone")
)

// A transfer is a call that moves bytes, and has moved some.
type transfer struct {
	syscalls.Transfer
	call   syscalls.Call
	args   [6]uint64 // those of the call, or those that i386's socketcall has in memory
	done   uint64
	memory Memory
	file   file

	// The rest is the end of one piece, and then any number of whole iovecs.
	piece, pieceSize uint64
	whole, wholeLeft uint64
	name             [2]uint64 // of a message that is being sent
}

// finishTransfer sends the thread into the stub to make the rest of its transfer.
func (r *Registers) finishTransfer(history *CallHistory, s *Stub) error {
	frame, base, inStub := r.stubFrame()
	if inStub {
		// The stub does not nest. The thread is first put where its own call has returned short,
		// since the old frame must not change while the thread could still use it.
		expected, err := Memory(r.tid).Words(r.Arch, frame.ExpectAt(), 1)
		if err != nil || r.PC() != base+stub.For(r.Arch).After || uint64(r.Result()) == expected[0] {
			return errNotCut
		}
		if err := r.leaveStub(&frame); err != nil {
			return err
		}
	} else if !r.followsNativeCall() {
		return errNotCut
	}
	t, err := r.readTransfer()
	if err != nil {
		return err
	}
	checkAltStack, err := r.ruleOutHandler(history, inStub)
	if err != nil {
		return err
	}
	moreCalls := (checkAltStack || t.file.blocks()) && allowsOurCalls(r.tid)
	if checkAltStack && !moreCalls {
		return errCannotFinish
	}
	if err := r.inject(s, r.frame(), func(b *stub.Builder) {
		if checkAltStack {
			b.Steps = append(b.Steps, newStep(r.Arch, "sigaltstack", 0, 0, b.Guard()))
		}
		t.addSteps(b, moreCalls)
	}); err != nil {
		return err
	}
	r.enterUnlessHandled()
	return r.Write()
}

// allowsOurCalls reports whether a thread may be given calls other than its own. A seccomp filter cannot be
// read, and may punish them with death. One that we have too is a container's, which allows everyday calls.
func allowsOurCalls(tid int) bool {
	status, err := procfs.ReadStatus(tid)
	if err != nil || status.Int("Seccomp") == 0 {
		return err == nil
	}
	ours, _ := procfs.ReadStatus(os.Getpid())
	filters := status.Int("Seccomp_filters")
	return filters != 0 && filters == ours.Int("Seccomp_filters")
}

// readTransfer works out what is left of the call that the thread is leaving.
func (r *Registers) readTransfer() (*transfer, error) {
	shape, _ := r.Call.Transfer()
	t := &transfer{Transfer: shape, call: r.Call, args: r.Call.Args, done: uint64(r.Result()), memory: Memory(r.tid)}
	if r.Call.Packed() {
		args, err := t.memory.Words(r.Arch, r.Call.Args[1], len(t.args))
		if err != nil {
			return nil, err
		}
		copy(t.args[:], args)
	}
	if t.flags()&t.NoWait != 0 || t.Socket && t.Receive && t.flags()&unix.MSG_WAITALL == 0 {
		return nil, errNotCut
	}
	const notInParts = unix.MSG_OOB | unix.MSG_PEEK | unix.MSG_ZEROCOPY | unix.MSG_FASTOPEN | unix.MSG_ERRQUEUE
	measured := t.measure()
	if errors.Is(measured, errNotCut) {
		return nil, measured
	}
	if err := t.checkFiles(); err != nil {
		return nil, err
	}
	if t.Socket && t.flags()&notInParts != 0 {
		return nil, errCannotFinish
	}
	return t, measured
}

func (t *transfer) flags() uint64 {
	if t.Flags < 0 {
		return 0
	}
	return t.args[t.Flags]
}

// mostBytes is the kernel's MAX_RW_COUNT, to which it cuts any transfer.
func mostBytes() uint64 { return uint64(math.MaxInt32 &^ (os.Getpagesize() - 1)) }

// measure finds the rest of the data.
func (t *transfer) measure() error {
	switch t.Shape {
	case syscalls.Vector:
		return t.measureVector(t.args[t.Data], t.args[t.Count])
	case syscalls.Message:
		const name, nameSize, vector, count, control, words = 0, 1, 2, 3, 4, 5
		header, err := t.memory.Words(t.call.Arch, t.args[t.Data], words)
		if err == nil {
			err = t.measureVector(header[vector], header[count])
		}
		if !t.Receive { // control data has gone with the first byte
			t.name = [2]uint64{header[name], header[nameSize]}
		} else if err == nil && header[control] != 0 { // the kernel has overwritten its size, so more of it would be lost
			return errCannotFinish
		}
		return err
	}
	total := min(t.args[t.Count], mostBytes())
	if t.done >= total {
		return errNotCut
	}
	t.piece, t.pieceSize = t.args[t.Data]+t.done, total-t.done
	return nil
}

func (t *transfer) measureVector(addr, count uint64) error {
	const mostPieces = 1024
	count = min(uint64(uint32(count)), mostPieces)
	vector, err := t.memory.Words(t.call.Arch, addr, 2*int(count))
	if err != nil {
		return err
	}
	var total uint64
	for i := range count {
		start, size := vector[2*i], min(vector[2*i+1], mostBytes()+1)
		if total <= t.done && t.done < total+size {
			t.piece, t.pieceSize = start+t.done-total, total+size-t.done
			t.whole, t.wholeLeft = addr+(i+1)*uint64(2*t.call.Arch.WordSize), count-i-1
			if t.done == total {
				t.pieceSize, t.whole, t.wholeLeft = 0, addr+i*uint64(2*t.call.Arch.WordSize), count-i
			}
		}
		total += size
	}
	switch {
	case t.done >= min(total, mostBytes()):
		return errNotCut
	case total > mostBytes():
		return errCannotFinish
	}
	return nil
}

// addSteps adds the calls that make the rest of the transfer.
//
// A call that has moved nothing yet differs from one that has: it starts again after a handler with
// SA_RESTART, raises SIGPIPE for a socket, and uses up the socket's error. So the stub first waits in
// ppoll, where a handler, an error or the socket's timeout ends the transfer as it would have the call.
func (t *transfer) addSteps(b *stub.Builder, moreCalls bool) {
	var wait []stub.Step
	if moreCalls && t.file.blocks() {
		fd := t.args[t.File]
		var events, failures uint16 = unix.POLLOUT, 0
		option := unix.SO_SNDTIMEO
		switch {
		case t.Receive:
			events, failures, option = unix.POLLIN, unix.POLLERR, unix.SO_RCVTIMEO
		case t.file.kind == socketFile:
			failures = unix.POLLERR | unix.POLLHUP
		}
		if t.file.kind == socketFile {
			b.Steps = append(b.Steps, askTimeout(b, fd, option))
		}
		wait = []stub.Step{newStep(b.Arch, "ppoll", 1, b.PollFD(fd, events, failures), 1, b.Timespec())}
	}
	if t.pieceSize > 0 {
		data, count := t.piece, t.pieceSize
		if t.Shape == syscalls.Vector || t.Shape == syscalls.Message {
			data, count = b.Words(t.piece, t.pieceSize), 1
		}
		b.Steps = append(append(b.Steps, wait...), t.step(b, data, count, t.pieceSize))
	}
	if t.wholeLeft > 0 {
		b.Steps = append(append(b.Steps, wait...), t.step(b, t.whole, t.wholeLeft, 0))
	}
}

// step is the thread's own call with other data.
func (t *transfer) step(b *stub.Builder, data, count, expect uint64) stub.Step {
	args := t.args
	switch t.Shape {
	case syscalls.Message:
		args[t.Data] = b.Words(t.name[0], t.name[1], data, count, 0, 0, 0)
	case syscalls.Source:
		args[t.Count] = count
		if t.Flags >= 0 {
			args[t.Flags] |= unix.SPLICE_F_NONBLOCK // having moved some, splice does not wait for its pipe to fill
		}
	default:
		args[t.Data], args[t.Count] = data, count
	}
	if t.Socket && !t.Receive {
		args[t.Flags] |= unix.MSG_NOSIGNAL
	}
	if t.call.Packed() {
		args = [6]uint64{t.call.Args[0], b.Words(args[:]...)}
	}
	return stub.Step{Number: t.call.Number, Args: args, Expect: expect}
}
