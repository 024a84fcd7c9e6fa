// Package models lists the instruction set of each architecture.
package models

import (
	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/flow/arm64"
	"github.com/fpstack/fpstack/internal/flow/loong64"
	"github.com/fpstack/fpstack/internal/flow/x86"
	"github.com/fpstack/fpstack/regs"
)

// For returns the model of an architecture, or nil if there is none.
func For(arch *regs.Arch) *flow.Model {
	switch arch {
	case regs.AMD64, regs.I386:
		return x86.Model(arch)
	case regs.ARM64:
		return arm64.Model()
	case regs.Loong64:
		return loong64.Model()
	}
	return nil
}
