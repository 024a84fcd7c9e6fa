package session

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/probe/engine"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
)

// ListProbes returns what a pattern can probe in processes or, if there are none, in a file or command.
func ListProbes(pattern string, pids []int, file string, options symbols.Options) ([]probe.Entry, error) {
	cache := symbols.NewCache(options)
	defer cache.Close()
	var modules []probe.Module
	for _, pid := range pids {
		more, err := engine.ModulesOf(pid, cache)
		if err != nil {
			return nil, err
		}
		modules = append(modules, more...)
	}
	if len(pids) == 0 {
		m, err := openModule(file, cache)
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", file, err)
		}
		modules = append(modules, m)
	}
	var entries []probe.Entry
	var err error
	if fault := elfview.Guard(func() { entries, err = probe.List(pattern, modules) }); fault != nil {
		return nil, fault
	}
	return entries, err
}

func openModule(file string, cache *symbols.Cache) (m probe.Module, err error) {
	info, err := os.Stat(file)
	if found, lookErr := exec.LookPath(file); err != nil && lookErr == nil {
		file = found
		info, err = os.Stat(file)
	}
	if err != nil {
		return m, errors.Unwrap(err)
	} else if !info.Mode().IsRegular() {
		return m, errors.New("it is not a regular file")
	}
	f, err := os.Open(file)
	if err != nil {
		return m, err
	}
	defer f.Close()
	var header [20]byte
	if _, err := f.ReadAt(header[:], 0); err != nil || string(header[:4]) != elf.ELFMAG {
		return m, errors.New("it is not an ELF file")
	}
	if m.Arch, err = regs.ForELF(elf.Machine(header[18])|elf.Machine(header[19])<<8, elf.Class(header[elf.EI_CLASS])); err != nil {
		return m, err
	}
	m.Path, _ = filepath.Abs(file)
	m.Module, err = cache.Open(m.Path, "")
	m.Main = true
	return m, err
}
