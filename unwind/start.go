package unwind

// callerSite is returnSite for a step that knows the caller's stack pointer. A program may come to its
// first frame by jumps alone, as musl does on loong64. Its return address is then the zero that the kernel left.
func (w *Walker) callerSite(pc, sp uint64, trusted bool) *site {
	caller := w.returnSite(pc, trusted)
	if caller == nil && w.end.Reason == ZeroReturn && w.isInitialSP(sp) {
		w.stop(Root, w.frame.PC)
	}
	return caller
}

// isInitialSP reports whether sp is where the process began: at the count of its arguments, which are
// followed by its environment, and then by an auxiliary vector that names the program's entry point.
func (w *Walker) isInitialSP(sp uint64) bool {
	const mostStrings, highestKey, atEntry = 1 << 16, 63, 9
	size, main := uint64(w.arch.WordSize), w.space.Main()
	argc, ok := w.memory.word(sp)
	if !ok || argc == 0 || argc > mostStrings || main == nil {
		return false
	}
	at := sp + size
	for i := uint64(0); i <= argc; i, at = i+1, at+size {
		if arg, ok := w.memory.word(at); !ok || i < argc && arg <= at || i == argc && arg != 0 {
			return false
		}
	}
	for left, inVector := mostStrings, false; left > 0; left-- {
		word, ok := w.memory.word(at)
		switch isKey := word != 0 && word <= highestKey; {
		case !ok || inVector && !isKey:
			return false
		case word == atEntry:
			entry, _ := w.memory.word(at + size)
			return entry == main.Bias+main.Entry()
		case isKey:
			at, inVector = at+2*size, true
		default:
			at += size
		}
	}
	return false
}
