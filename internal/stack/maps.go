package stack

import (
	"strconv"
	"strings"
)

// Maps is the mappings of a process, or what is at one of its addresses.
type Maps struct {
	Schema   int       `json:"schema"`
	PID      int       `json:"pid"`
	Address  *Address  `json:"address,omitempty"`
	Mappings []Mapping `json:"mappings"` // all of them, or the one that holds Address
}

// A Mapping is a range of addresses, with what the kernel knows of it.
type Mapping struct {
	Start    Hex      `json:"start"`
	End      Hex      `json:"end"`
	Perm     string   `json:"perm"`
	Offset   Hex      `json:"offset"`
	Path     string   `json:"path"`
	Deleted  bool     `json:"deleted"`
	Resident Size     `json:"resident"`
	Swapped  Size     `json:"swapped"`
	Flags    []string `json:"flags"` // the kernel's VmFlags
}

// An Address is the answer to "what is here, and can it be read?".
type Address struct {
	Address  Hex    `json:"address"`
	Readable bool   `json:"readable"`
	Reason   string `json:"reason,omitempty"` // why not
	Page     string `json:"page,omitempty"`   // one of the Page constants
	Module   string `json:"module,omitempty"`
	Offset   Hex    `json:"offset,omitempty"` // the module's own ELF address
	Symbol   string `json:"symbol,omitempty"` // such as "main+0x1c"
}

// The values of Address.Page.
const (
	PageResident  = "resident"
	PageSwapped   = "swapped"
	PageUntouched = "never touched" // or given back since: either way, it reads as zeros
	PageNotLoaded = "not loaded"    // it is in a file or in shared memory, and a read would bring it in
	PageGuard     = "guard"
)

// A Size is a number of bytes.
type Size uint64

func (s Size) String() string {
	value, units := float64(s), []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	for ; value >= 1024; units = units[1:] {
		value /= 1024
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + " " + units[0]
}
