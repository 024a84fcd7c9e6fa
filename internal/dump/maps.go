package dump

import (
	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/diagnose"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/symbols"
)

// Maps returns the mappings of a process or, if addr is not nil, what is at that address.
func Maps(pid int, addr *uint64, options symbols.Options) (*stack.Maps, error) {
	process, err := ptrace.Open(pid)
	if err != nil {
		return nil, access.Explain(pid, err)
	}
	defer process.Close()
	mappings, err := process.Mappings()
	if err != nil {
		return nil, access.Explain(pid, err)
	}
	modules := symbols.NewCache(options)
	defer modules.Close()
	// No runtime is looked for, since that would read pages and so change the answer.
	target := symbols.Target{Arch: process.Arch(), Memory: process, Proc: process.Dir()}
	inspector := diagnose.NewInspector(modules.NewSpace(target, mappings))
	maps := &stack.Maps{Schema: stack.Schema, PID: process.PID()}
	if addr == nil {
		maps.Mappings = inspector.Mappings()
	} else {
		maps.Address, maps.Mappings = inspector.Address(*addr)
	}
	return maps, nil
}
