package node

import (
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// A call of an async function is a JSAsyncFunctionObject, and V8 keeps no list of them, so the
// heap is searched. One that is running or has finished has a negative continuation, and one
// that has moved no longer starts with its Map. So even garbage shows only calls that are suspended.
//
// Its promise has a reaction for each await of it, whose handler's context leads to the awaiter.

// The offsets in a JSAsyncFunctionObject, which the metadata leaves out.
const (
	asyncFunction, asyncOffset, asyncMode, asyncContinuation, asyncPromise, asyncSize = 24, 48, 56, 64, 80, 88

	promiseReactions = 24
)

const (
	heapPage     = 256 << 10 // the size and alignment of V8's
	maxSuspended = 1 << 20
	maxAwaits    = 1000 // in one chain
)

// suspended returns each chain of awaits as a task, whose innermost frame awaits no other async function.
func (r *runtime) suspended(progress func(string)) (tasks []snapshot.Task) {
	r.heap.expire()
	sites, awaiters, awaiting := map[ref]*lang.Site{}, map[ref]ref{}, map[ref]bool{}
	calls := r.findSuspended(progress)
	for _, call := range calls {
		if site := r.suspendedAt(call); site != nil {
			sites[call] = site
		}
	}
	for call := range sites {
		budget := 256
		if awaiter := r.awaiterOf(r.heap.field(call, asyncPromise), &budget); sites[awaiter] != nil {
			awaiters[call], awaiting[awaiter] = awaiter, true
		}
	}
	var frames lang.TaskFrames
	for _, call := range calls {
		if sites[call] == nil || awaiting[call] {
			continue
		}
		var chain []*lang.Site
		for ; call != 0 && len(chain) < maxAwaits; call = awaiters[call] {
			chain = append(chain, sites[call])
		}
		shared, fit := frames.Of(chain)
		task := snapshot.Task{Kind: stack.KindAsync, ID: uint64(len(tasks) + 1), State: "suspended", Frames: shared, End: stack.Root}
		if call != 0 || !fit {
			task.End = unwind.TooDeep.String()
		}
		tasks = append(tasks, task)
	}
	return tasks
}

// findSuspended searches the private, anonymous memory that has been used.
func (r *runtime) findSuspended(progress func(string)) (found []ref) {
	const progressEvery = 1 << 30 / heapPage
	reader, pages := remote.Batch{Memory: r.process.Memory}, 0
	for _, m := range r.process.Space.Map() {
		if m.Inode != 0 || m.Path == "[heap]" || m.Perm&(vmem.Read|vmem.Write|vmem.Exec|vmem.Shared) != vmem.Read|vmem.Write {
			continue
		}
		for page := (m.Start + heapPage - 1) &^ (heapPage - 1); page < m.End; page += heapPage {
			if header := r.heap.now.Prefix(page, 4*word); !slices.ContainsFunc(header, func(b byte) bool { return b != 0 }) {
				continue
			}
			found = r.searchPage(found, page, reader.Read(remote.Range{Start: page, End: min(page+heapPage, m.End)}))
			pages++
			if pages%progressEvery == 0 && progress != nil {
				progress(fmt.Sprintf("searched %d GiB for async functions", pages/progressEvery))
			}
			if len(found) > maxSuspended {
				r.process.Warn(fmt.Sprintf("only %d suspended async functions are listed", maxSuspended))
				return found[:maxSuspended]
			}
		}
	}
	return found
}

func (r *runtime) searchPage(found []ref, page uint64, data []byte) []ref {
	words := remote.Struct{Data: data, Arch: r.process.Arch}
	for at := uint64(0); at+asyncSize <= uint64(len(data)); at += word {
		// It has neither properties nor elements, so both are the one empty array.
		if empty := words.Word(at + word); empty%word != 1 || empty != words.Word(at+2*word) || words.Word(at)%word != 1 {
			continue
		}
		_, hasMode := ref(words.Word(at + asyncMode)).smi()
		continuation, ok := ref(words.Word(at + asyncContinuation)).smi()
		if call := ref(page + at + 1); hasMode && ok && continuation >= 0 && r.heap.typeOf(call) == r.types.asyncCall {
			found = append(found, call)
		}
	}
	return found
}

// suspendedAt returns the await that a call is at, or nil if it has moved or gone on.
func (r *runtime) suspendedAt(call ref) *lang.Site {
	h := &r.heap
	closure := h.field(call, asyncFunction)
	if !h.field(call, 0).isObject() || h.typeOf(call) != r.types.asyncCall || h.smi(call, asyncContinuation) < 0 || !h.isFunction(closure) {
		return nil
	}
	shared := h.field(closure, r.functionShared)
	f, bytecode := r.function(shared), r.bytecodeOf(shared)
	if f == nil || bytecode == 0 {
		return nil
	}
	offset, ok := h.field(call, asyncOffset).smi()
	return r.bytecodeSite(f, bytecode, r.bytecodeOffset(bytecode, offset, ok))
}

// awaiterOf returns the call that an object leads to, through then, Promise.all and their like; or zero.
func (r *runtime) awaiterOf(object ref, budget *int) ref {
	const reactionFields, contextSlots, maxSlots = 5, 16, 8
	h := &r.heap
	*budget--
	var first, count int64 // the fields to follow
	switch t := h.typeOf(object); {
	case *budget < 0:
	case t == r.types.asyncCall:
		return object
	case t == r.types.promise:
		if reaction := h.as(h.field(object, promiseReactions), r.types.reaction); reaction != 0 {
			return r.awaiterOf(reaction, budget)
		}
	case t == r.types.reaction:
		first, count = word, reactionFields
	case t == r.types.capability:
		first, count = word, 1
	case h.isFunction(object): // only V8's own closures are known to pass a result on
		if f := r.function(h.field(object, r.functionShared)); f != nil && f.script == nil {
			object = h.field(object, r.functionShared+word)
			first, count = contextSlots, h.smi(object, r.arrayLength)
		}
	}
	for i := int64(0); i < count && count <= maxSlots; i++ {
		if awaiter := r.awaiterOf(h.field(object, first+i*word), budget); awaiter != 0 {
			return awaiter
		}
	}
	return 0
}
