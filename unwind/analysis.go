package unwind

func (w *Walker) followCFI(s *site) Verdict { return w.follow(s.cfi, ViaCFI) }

func (w *Walker) followCode(s *site) Verdict {
	if s.image != nil {
		return w.stop(s.noCFI, s.pc)
	}
	return w.followFramePointer(false)
}
