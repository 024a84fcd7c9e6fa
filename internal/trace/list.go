package trace

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/probe/engine"
	"github.com/fpstack/fpstack/symbols"
)

// List returns what a pattern can probe in processes or, if there are none, in a file or command.
func List(pattern string, pids []int, file string, options symbols.Options) ([]probe.Entry, error) {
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
			return nil, fmt.Errorf("cannot read %w", err)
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
		return m, fmt.Errorf("%s: %w", file, errors.Unwrap(err))
	} else if !info.Mode().IsRegular() {
		return m, fmt.Errorf("%s: it is not a regular file", file)
	}
	m.Path, _ = filepath.Abs(file)
	if m.Module, err = cache.Open(m.Path, ""); err != nil {
		return m, err
	}
	m.Arch, m.Main = m.Module.Arch(), true
	if m.Arch == nil {
		return m, fmt.Errorf("%s: %w", file, whyNoArch(file))
	}
	return m, nil
}

func whyNoArch(file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	header, err := elfview.ParseHeader(data)
	if err == nil {
		_, err = header.Arch()
	}
	return err
}
