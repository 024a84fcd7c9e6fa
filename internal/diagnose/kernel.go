package diagnose

import (
	"errors"
	"io/fs"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/stack"
)

// A kernelPlace is where in the kernel a thread sleeps.
type kernelPlace struct {
	frames  []stack.Frame
	channel string
}

// addKernelFrames gives each blocked thread its kernel stack, which only root may read, or else its wait channel.
func (t *target) addKernelFrames() {
	if t.proc == nil {
		return
	}
	// Naming a kernel stack costs more than all the rest of a thread. Those asleep in
	// the same futex operation, or on a timer, are in the same place: one speaks for all.
	type sleep struct {
		number int
		op     stack.Hex
	}
	known := map[sleep]kernelPlace{}
	reader := kernelReader{target: t, stacks: map[string][]stack.Frame{}}
	for i := range t.Dump.Threads {
		thread := &t.Dump.Threads[i]
		if thread.State != "sleeping" && thread.State != "disk sleep" && thread.State != "idle" {
			continue
		}
		key, common := sleep{}, false
		if call := thread.Syscall; call != nil && thread.State == "sleeping" {
			key.number, common = call.Number, strings.Contains(call.Name, "nanosleep") || call.Name == "pause"
			if call.Name == "futex" || call.Name == "futex_time64" {
				key.op, common = call.Args[1], true
			}
		}
		place, ok := known[key]
		if !ok || !common {
			if place, ok = reader.read(thread); ok && common {
				known[key] = place
			}
		}
		thread.Kernel, thread.WaitChannel = place.frames, place.channel
	}
}

type kernelReader struct {
	*target
	refused bool
	stacks  map[string][]stack.Frame
}

func (r *kernelReader) read(thread *stack.Thread) (place kernelPlace, ok bool) {
	if !r.refused {
		text, err := r.proc.Read("task/"+strconv.Itoa(thread.TID)+"/stack", nil)
		r.refused = errors.Is(err, fs.ErrPermission)
		if place.frames, ok = r.stacks[string(text)]; !ok {
			place.frames = parseKernelStack(string(text))
			r.stacks[string(text)] = place.frames
		}
	}
	if len(place.frames) == 0 {
		place.channel = strings.TrimPrefix(string(r.threadFile(thread.TID, "wchan")), "0")
	}
	// A thread that has moved on would get a kernel stack that does not belong above its own.
	if len(place.frames) == 0 && place.channel == "" || !r.inSameCall(thread) {
		return kernelPlace{}, false
	}
	return place, true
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
