package interp

import (
	"path"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// TIDOffset returns where the TID is in the C library's record of a thread, to which a pthread_t points.
func TIDOffset(arch *regs.Arch, mappings vmem.Map) uint64 {
	musl := slices.ContainsFunc(mappings, func(m vmem.Mapping) bool {
		return strings.HasPrefix(path.Base(m.Path), "ld-musl-")
	})
	// On x86-64 the record opens with the header of thread-local storage; elsewhere that lies outside it.
	switch {
	case musl && arch == regs.AMD64:
		return 0x30
	case musl:
		return 0x20
	case arch == regs.AMD64:
		return 0x2d0
	}
	return 0xd0
}
