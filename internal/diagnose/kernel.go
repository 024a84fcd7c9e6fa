package diagnose

import (
	"errors"
	"io/fs"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
)

// A kernelStack is where in the kernel a thread sleeps.
type kernelStack struct {
	frames  []stack.Frame
	channel string
}

// addKernelFrames gives each blocked thread its kernel stack, which only root may read, or else its wait channel.
func (t *target) addKernelFrames() {
	if t.proc == nil || t.Signal != nil { // the threads of a crash are all where we stopped them
		return
	}
	known := map[sleep]kernelStack{}
	reader := kernelReader{target: t, stacks: map[string][]stack.Frame{}}
	for i := range t.Threads {
		thread := &t.Threads[i]
		if thread.State != snapshot.Sleeping && thread.State != snapshot.DiskSleep && thread.State != snapshot.Idle {
			continue
		}
		key, common := t.sleepOf(thread)
		where, ok := known[key]
		if !ok || !common {
			where, ok = reader.read(thread)
			if ok && common {
				known[key] = where
			}
		}
		thread.Kernel, thread.WaitChannel = where.frames, where.channel
	}
}

// A sleep is a wait that has only one place in the kernel. Naming a kernel stack costs more
// than all the rest of a thread, so of the threads in one sleep, the first speaks for all.
type sleep struct {
	number int
	op     stack.Hex    // of a futex, or the socket that listens
	file   string       // the kind that is read or written
	caller *stack.Frame // which tells a stream socket from a datagram one
}

func (t *target) sleepOf(thread *snapshot.Thread) (key sleep, ok bool) {
	if thread.Call == nil || thread.State != snapshot.Sleeping || len(thread.Frames) == 0 {
		return key, false
	}
	name, args := t.call(thread.Call)
	key.number = thread.Call.Number
	switch name {
	case "futex":
		key.op = stack.Hex(args[1])
	case "nanosleep", "clock_nanosleep", "pause", "epoll_wait", "epoll_pwait", "poll", "ppoll", "select", "pselect6", "wait4":
	case "read", "readv", "recvfrom", "recvmsg", "accept", "accept4":
		key.file, _, _ = strings.Cut(t.descriptor(int32(args[0])), " ")
		key.caller = &thread.Frames[0]
		if name == "accept" || name == "accept4" {
			key.op = stack.Hex(args[0]) // "listening" names no protocol
		}
		return key, key.file != "" && key.file[0] != '/' && !thread.In("socketcall")
	default:
		return key, false
	}
	return key, true
}

type kernelReader struct {
	*target
	refused bool
	stacks  map[string][]stack.Frame
}

func (r *kernelReader) read(thread *snapshot.Thread) (where kernelStack, ok bool) {
	if !r.refused {
		text, err := r.proc.Read("task/"+strconv.Itoa(thread.TID)+"/stack", nil)
		r.refused = errors.Is(err, fs.ErrPermission)
		where.frames, ok = r.stacks[string(text)]
		if !ok {
			where.frames = parseKernelStack(string(text))
			r.stacks[string(text)] = where.frames
		}
	}
	if len(where.frames) == 0 {
		where.channel = strings.TrimPrefix(string(r.threadFile(thread.TID, "wchan")), "0")
	}
	// A thread that has moved on would get a kernel stack that does not belong above its own.
	if len(where.frames) == 0 && where.channel == "" || !r.StillInCall(thread) {
		return kernelStack{}, false
	}
	return where, true
}

// parseKernelStack reads lines such as "[<0>] nfs_wait_bit_killable+0x1d/0x80 [nfs]".
func parseKernelStack(text string) []stack.Frame {
	var frames []stack.Frame
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		frame := stack.Frame{Module: "[kernel]", Via: stack.Kernel, Lang: stack.Kernel}
		frame.Function, _, _ = strings.Cut(fields[1], "+")
		if len(fields) > 2 {
			frame.Module = fields[2]
		}
		frames = append(frames, frame)
	}
	return frames
}
