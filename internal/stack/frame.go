// Package stack is the plain data between the code that reads a target and the
// code that reports on it. Its JSON tags are the published format.
package stack

import (
	"fmt"
	"path"
	"strconv"
)

// The values of Frame.Lang.
const (
	Native     = "native"
	Kernel     = "kernel"
	Go         = "go"
	Python     = "python"
	JavaScript = "javascript"
	Java       = "java"
	Ruby       = "ruby"
	PHP        = "php"
	JIT        = "jit"
)

// A Frame is one call, physical or inlined. Its text comes from the target and is untrusted.
type Frame struct {
	PC       Hex    `json:"pc"`     // in an outer frame, the return address
	Module   string `json:"module"` // the path as the target sees it
	Offset   Hex    `json:"offset"` // PC as the module's own ELF address, which addr2line takes
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
	Inlined  bool   `json:"inlined"`
	Via      string `json:"via"` // the stepper that found the physical frame
	Lang     string `json:"lang"`

	// Signature is a Java method's parameter types, in parentheses.
	Signature string `json:"signature,omitempty"`

	BuildID string     `json:"build_id,omitempty"`
	Args    []Variable `json:"args,omitempty"`
	Locals  []Variable `json:"locals,omitempty"`

	// Short is Function without its parameters and template arguments; empty if that is the same.
	Short string `json:"short,omitempty"`
	// Start is the ELF address of a function that has no name or, in a profile, no source; or zero.
	Start Hex `json:"-"`
	// StartLine is where a script's function is defined, or zero. It tells apart two of one name in a file.
	StartLine int `json:"-"`
	// Repeats is how many more times the last Cycle frames come, up to this one. A dump keeps a deep recursion so.
	Cycle, Repeats int32 `json:"-"`
}

// Unknown labels a frame of which nothing is known, or stands for calls that could not be proved.
const Unknown = "[unknown]"

// Label is what a reader sees for the frame. One with no name is labelled by
// its function's start, so that samples merge across addresses and runs.
func (f *Frame) Label() string {
	switch {
	case f.Short != "":
		return f.Short
	case f.Function != "":
		return f.Function
	case f.Module == "":
		return Unknown
	case f.Start != 0:
		return fmt.Sprintf("%s+%v", path.Base(f.Module), f.Start)
	}
	return fmt.Sprintf("%s+%v", path.Base(f.Module), f.Offset)
}

// A Variable is an argument or a local, with its value already put in words.
type Variable struct {
	Name  string `json:"name"`
	Type  string `json:"type,omitempty"`
	Value string `json:"value,omitempty"`
	// Missing says why there is no value, such as "optimised out".
	Missing string `json:"missing,omitempty"`
}

// Hex is an address. JSON holds it as a string, since its numbers lack 64 bits.
type Hex uint64

func (h Hex) String() string { return "0x" + strconv.FormatUint(uint64(h), 16) }

// MarshalText implements encoding.TextMarshaler.
func (h Hex) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hex) UnmarshalText(text []byte) error {
	value, err := strconv.ParseUint(string(text), 0, 64)
	*h = Hex(value)
	return err
}
