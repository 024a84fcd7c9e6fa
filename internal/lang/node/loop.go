package node

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// The offsets in uv_loop_t and uv_handle_t, which are part of libuv 1's ABI.
const (
	loopHandles, loopRequests, loopEpoll, loopSize = 16, 32, 64, 72

	handleLoop, handleType, handleQueue, handleFlags, handleSize = 8, 16, 32, 88, 112
	processID, streamOnConnection                                = 104, 224

	activeAndReferenced = 4 | 8
	maxHandles          = 1 << 17
)

// handleNames is by uv_handle_type.
var handleNames = [...]string{
	1: "worker or message port", 2: "immediate", 3: "file watcher", 4: "file watcher", 6: "immediate", 7: "pipe", 8: "polled descriptor",
	10: "other child program", 12: "TCP connection", 13: "timer", 14: "terminal", 15: "UDP socket", 16: "signal handler",
}

// Describe implements [lang.Runtime].
func (r *runtime) Describe(p *snapshot.Process) {
	idle := false
	for i := range p.Threads {
		t := &p.Threads[i]
		if pointer, ok := t.Regs.Get(regs.ThreadPointer); ok && !p.Live() {
			t.RuntimeName = r.workerName(pointer)
		}
		if !t.In("epoll_pwait") && !t.In("epoll_wait") ||
			!slices.ContainsFunc(t.Frames, func(f stack.Frame) bool { return strings.HasPrefix(f.Label(), "node::SpinEventLoop") }) {
			continue
		}
		idle = true
		if alive := r.keptAliveBy(t); alive != "" {
			p.Notes = append(p.Notes, fmt.Sprintf("the event loop of thread %d is kept alive by %s", t.TID, alive))
		}
	}
	if p.ScanHeap {
		p.Tasks = append(p.Tasks, r.suspended(p.Progress)...)
	} else if idle {
		p.Notes = append(p.Notes, "the event loop is idle; --async lists the async functions that are suspended")
	}
}

// keptAliveBy lists what a thread's idle loop waits for. The loop is found among the
// pointers in libuv's frames, as the one that has the descriptor that the thread waits on.
func (r *runtime) keptAliveBy(t *snapshot.Thread) string {
	const searched = 24 << 10 // those frames have room for a thousand events
	memory := remote.NewCache(r.process.Memory, r.process.Arch)
	frames := remote.Struct{Data: r.heap.now.Prefix(t.Regs.SP(), searched), Arch: r.process.Arch}
	for at := len(frames.Data)&^(word-1) - word; at >= 0; at -= word {
		addr := frames.Word(uint64(at))
		m := r.process.Space.Map().Find(addr)
		if addr%word != 0 || m == nil || m.Perm&vmem.Write == 0 || m.Perm&vmem.Shared != 0 {
			continue
		}
		if loop, ok := memory.Struct(addr, loopSize); ok && loop.Uint32(loopEpoll) == uint32(t.Call.Args[0]) {
			if list := listHandles(memory, addr, loop); list != nil {
				return strings.Join(list, ", ")
			}
		}
	}
	return ""
}

// listHandles returns nil if a handle is not this loop's.
func listHandles(memory *remote.Cache, addr uint64, loop remote.Struct) (list []string) {
	const pipe, tcp, process, timer, maxNamed = 7, 12, 10, 13, 3
	counts, names := map[string]int{}, []string{}
	link := loop.Word(loopHandles)
	for n := 0; link != addr+loopHandles; n++ {
		handle, ok := memory.Struct(link-handleQueue, handleSize)
		if !ok || handle.Word(handleLoop) != addr || n == maxHandles {
			return nil
		}
		kind, name := handle.Uint32(handleType), "other handle"
		if kind < uint32(len(handleNames)) && handleNames[kind] != "" {
			name = handleNames[kind]
		}
		switch {
		case handle.Uint32(handleFlags)&activeAndReferenced != activeAndReferenced:
			name = ""
		case kind == tcp || kind == pipe:
			if _, listens := memory.Follow(link-handleQueue, streamOnConnection); listens {
				name = "server"
			}
		case kind == timer: // Node has one for all of JavaScript's
			list, name = append(list, "timers"), ""
		case kind == process && len(list) < maxNamed:
			list, name = append(list, fmt.Sprint("child ", handle.Uint32(processID))), ""
		}
		if name != "" && counts[name] == 0 {
			names = append(names, name)
		}
		counts[name]++
		link = handle.Word(handleQueue)
	}
	for _, name := range names {
		list = append(list, notes.Count(counts[name], name))
	}
	if requests := loop.Uint32(loopRequests); requests != 0 && len(counts) > 0 {
		list = append(list, notes.Count(int(requests), "pending operation"))
	}
	slices.Sort(list)
	return slices.Compact(list)
}
