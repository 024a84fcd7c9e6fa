package tracee

import (
	"errors"

	"github.com/fpstack/fpstack/regs"
)

func archOfSet(int) *regs.Arch { return regs.Loong64 }

func (r *Registers) readExtras() { r.Call.Number = -1 }

func (r *Registers) repeatCall() error { return errors.ErrUnsupported }
