package hotspot

import "github.com/fpstack/fpstack/internal/remote"

// A stackChunk is the part of one that holds frames.
type stackChunk struct{ sp, bottom uint64 }

// eachChunk visits the chunks of a Continuation, newest first, and reports whether it came to the last.
func (v *vm) eachChunk(memory remote.Reader, continuation uint64, most int, visit func(stackChunk) bool) bool {
	c, link := v.continuations, continuation+v.continuations.tail
	for range most {
		addr, found := v.heap.load(memory, link)
		if !found {
			return v.heap.isNull(memory, link)
		}
		sp, hasSP := memory.Uint32(addr + c.sp)
		bottom, hasBottom := memory.Uint32(addr + c.bottom)
		chunk := stackChunk{addr + c.base + uint64(sp)*word, addr + c.base + uint64(bottom)*word}
		if !hasSP || !hasBottom || sp < bottom && (chunk.bottom-chunk.sp > maxChunkSize || !visit(chunk)) {
			return false
		}
		link = addr + c.parent
	}
	return false
}

// frozenFrames returns the frames in a Continuation's chunks, and whether those are all.
func (v *vm) frozenFrames(memory remote.Reader, continuation uint64) (frames []frame, whole bool) {
	whole = v.eachChunk(memory, continuation, maxChunks, func(chunk stackChunk) (ok bool) {
		frames, ok = v.appendChunk(frames, memory, chunk)
		return ok
	})
	return frames, whole && len(frames) > 0 && frames[len(frames)-1].isIn(continuationClass+".enter")
}

// appendChunk walks frames that are laid out as on a stack, but whose pointers into it count words from where they are.
func (v *vm) appendChunk(frames []frame, memory remote.Reader, chunk stackChunk) ([]frame, bool) {
	all := true
	slot := func(addr uint64) uint64 {
		value, ok := memory.Word(addr)
		all = all && ok
		return value
	}
	// The interpreter extends its caller's frame, so that has two stack pointers.
	for sp, ownSP := chunk.sp, chunk.sp; len(frames) < maxFrames; {
		f := frame{pc: slot(sp - word), sp: ownSP, fp: slot(sp - 2*word)}
		f.blob = v.findBlob(f.pc)
		var next, end uint64
		switch {
		case f.blob == nil:
			return frames, false
		case f.blob.kind == interpreterBlob:
			f.fp = sp - 2*word + f.fp*word
			m := v.method(slot(f.fp - methodSlot))
			if m == nil {
				return frames, false
			}
			f.site = v.interpretedSite(m, slot(f.fp-v.machine.bcpSlot))
			next, ownSP = f.fp+2*word, f.fp+slot(f.fp-senderSPSlot)*word
			end = f.fp + slot(f.fp-v.machine.localsSlot)*word + word
		default:
			if f.blob.nmethod != nil && !v.nameInCall(&f, memory) {
				return frames, false
			}
			ownSP += f.blob.frameSize
			next, end = ownSP, ownSP+2*word
		}
		if !all || next <= sp {
			return frames, false
		}
		frames, sp = append(frames, f), next
		if end >= chunk.bottom {
			return frames, true
		}
	}
	return frames, false
}

// nameInCall names a compiled frame that must be at a call.
func (v *vm) nameInCall(f *frame, memory remote.Reader) bool {
	scope, ok := f.blob.scopeOfReturn(memory, f.pc, f.sp)
	if ok || f.blob.kind == nativeWrapper {
		f.scope, f.site = scope, v.compiledSite(f.blob.nmethod, scope)
	}
	return f.site != nil
}
