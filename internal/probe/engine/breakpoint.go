package engine

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/vmem"
)

type plan struct {
	isa.Plan
	scratch image
}

// siteAt returns the breakpoint at an address, which it sets if there is none.
func (e *engine) siteAt(s *space, addr uint64, hardware bool) (*site, error) {
	if s.sites[addr] != nil {
		return s.sites[addr], nil
	}
	site, err := s.newSite(addr)
	if err != nil {
		return nil, err
	}
	if s.patcher != nil && s.patcher.Covers(addr, addr+1) {
		return nil, errors.New("another probe's patch is in its way")
	}
	free := slices.Index(s.registers[:], 0)
	site.hardware = hardware && free >= 0 && e.hardwareWorks()
	if !site.hardware || !s.isa.Resumes {
		if _, err := s.planFor(site); err != nil {
			return nil, err
		}
	}
	if site.hardware {
		s.registers[free] = addr
	} else if err := e.writeTrap(s, site); err != nil {
		return nil, err
	}
	s.sites[addr] = site
	return site, nil
}

func (e *engine) writeTrap(s *space, site *site) error {
	if e.Policy == HardwareOnly {
		return errors.New("no debug register is free for it, and --breakpoints hardware forbids changing code")
	}
	if site.unsure {
		return errors.New("it may be inside an instruction, which only a hardware breakpoint is safe for")
	}
	if !s.isPrivateCode(site.addr) {
		return fmt.Errorf("the code of %s is shared, so changing it would change the file", path.Base(site.image.Path))
	}
	if err := s.write(site.addr, s.isa.Trap, site.image); err != nil {
		return fmt.Errorf("the kernel does not let its code be written: %w", err)
	}
	return nil
}

// planFor works out how threads get past a site, from the code as it is in memory.
func (s *space) planFor(site *site) (*plan, error) {
	code := make([]byte, 16)
	n, _ := s.process.ReadAt(code, int64(site.addr))
	code = code[:n]
	if p, patched := s.changes[site.addr]; patched {
		copy(code, p.original)
	}
	if bytes.HasPrefix(code, s.isa.Trap) {
		return nil, errors.New("there is a breakpoint there already")
	}
	scratch, roomErr := s.spareNear(site.addr, 0)
	p, err := s.isa.Plan(code, site.addr, s.spare[scratch].scratch)
	if roomErr != nil {
		err = roomErr
	}
	return &plan{p, scratch}, err
}

// isPrivateCode reports whether changing the code at an address leaves its file alone.
func (s *space) isPrivateCode(addr uint64) bool {
	if s.symbols == nil {
		s.remap()
	}
	return s.symbols != nil && s.permits(addr, vmem.Exec)
}
