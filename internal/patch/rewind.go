package patch

import (
	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/patch/rewrite"
	"github.com/fpstack/fpstack/regs"
)

// A Position is where a thread in our code would be without us.
type Position struct {
	Regs  regs.Set // but for the pc
	Flags uint64
	// Original is the program's instruction that comes next. In a marker it is zero, and what comes next is a return.
	Original uint64
	// Restartable says that the thread can be put at Original while the patch is there.
	Restartable bool
	// Panics says that Go never comes back to Original from a fault there.
	Panics bool

	// Site is the address of the site that it is at, if any. Before and After are either side of that call of the handler.
	Site          uint64
	Before, After uint64
	Frame         *handler.Frame // nil if the hit has not begun
}

// Locate finds the position of a stopped thread, if it is in our code. inVDSO says that it is there.
func (p *Patcher) Locate(set regs.Set, flags uint64, inVDSO bool) (*Position, bool) {
	pos, pc := &Position{Regs: set, Flags: flags}, set.PC()
	if p.regions[pc] != nil && p.hopOf(pc) != nil {
		pos.Original, pos.Restartable = p.hopOf(pc).start(), true
		return pos, true
	}
	if pc-p.base < handler.JournalAt || inVDSO {
		frame, ok := handler.Leave(p.base, &pos.Regs, &pos.Flags, p.Memory)
		if !ok || p.calls[frame.Site] == nil {
			return nil, false
		}
		pos.Frame = frame
		pos.Regs.Put(p.Arch.SP, frame.Addr+handler.FrameSkip(p.Arch))
		return pos.at(p.calls[frame.Site], p.Arch), true
	}
	if !p.Runs(pc) {
		return nil, false
	}
	for offset := range rewrite.LayoutOfCall(p.Arch).Size + 1 {
		if c := p.callAt[pc-offset]; c != nil {
			return pos.at(c, p.Arch), p.leaveCall(pos, offset)
		}
	}
	step, known := p.steps[pc]
	if step.Pushed {
		pos.Regs.Put(p.Arch.SP, set.SP()+uint64(p.Arch.WordSize))
	}
	// It can go on in the program where that has no patch, where another begins, or at the start of its own if that has no site.
	r := p.regions[step.Original]
	pos.Original, pos.Panics = step.Original, step.Panics
	pos.Restartable = r == nil || r.start() == step.Original && (step.Leaves || r.sites[step.Original].site == nil)
	return pos, known
}

// hopOf returns the region whose long jump is at an address, if that is not its start.
func (p *Patcher) hopOf(addr uint64) *region {
	const reach = 130
	for at := addr - reach; at < addr+reach; at++ {
		if r := p.regions[at]; r != nil && r.hop == addr {
			return r
		}
	}
	return nil
}

func (pos *Position) at(c *call, arch *regs.Arch) *Position {
	pos.Site, pos.Original, pos.Restartable = c.addr, c.original, c.restartable
	pos.Before, pos.After = c.at, c.at+rewrite.LayoutOfCall(arch).Size
	return pos
}

// leaveCall is for a thread at an offset in the instructions that call the handler, or just after them.
func (p *Patcher) leaveCall(pos *Position, offset uint64) bool {
	layout, skip := rewrite.LayoutOfCall(p.Arch), handler.FrameSkip(p.Arch)
	if offset == 0 {
		return true
	}
	addr := pos.Regs.SP()
	if offset == layout.Size {
		addr -= skip // nothing has run since, so the frame is still there
	}
	frame, ok := handler.ReadFrame(p.Arch, p.Memory, addr)
	if offset >= layout.Clobbered && offset < layout.Size {
		frame.Restore(&pos.Regs, layout.Saved...)
	}
	if offset >= layout.Returned {
		pos.Frame = frame
	}
	pos.Regs.Put(p.Arch.SP, addr+skip)
	return ok || offset < layout.Returned
}
