package symbolize

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// Rename names the code in a saved profile that was recorded without symbols. Only a
// file with the recorded build ID is believed. If options say where to look, it also adds
// missing lines, and returns a warning for each module that stays without names.
func Rename(p *stack.Profile, options symbols.Options) (warnings []string, err error) {
	asked := len(options.DebugDirs) > 0 || options.Sysroot != "" || options.Exe != ""
	files := symbols.NewCache(options)
	defer files.Close()
	var exe *symbols.Module
	if options.Exe != "" {
		options.Sysroot = "" // the path is ours
		ours := symbols.NewCache(options)
		defer ours.Close()
		if exe, err = ours.Open(options.Exe, ""); err != nil {
			return nil, err
		}
	}
	for plain, locations := range lackingNames(p, asked && !options.NoLines) {
		file, lack := exe, "has no build ID, so no file can be trusted to name it"
		if plain.BuildID != "" {
			lack = fmt.Sprintf("stays without names: no file with symbols has its build ID, %s", plain.BuildID)
			if exe == nil || exe.BuildID() != plain.BuildID {
				file, _ = files.Open(plain.Path, plain.BuildID) // it fails only for a malformed ID
			}
			helped := file != nil && renameIn(file, plain, locations)
			if file != nil && asked {
				warnings = append(warnings, file.Warnings()...)
			}
			if helped {
				p.Notes = slices.DeleteFunc(p.Notes, func(hint string) bool { return strings.Contains(hint, plain.BuildID) })
				continue
			}
		}
		if asked && strings.HasPrefix(plain.Path, "/") && slices.ContainsFunc(locations, nameless) {
			warnings = append(warnings, path.Base(plain.Path)+" "+lack)
		}
	}
	slices.Sort(warnings)
	return slices.Compact(warnings), nil
}

func nameless(l *stack.Location) bool { return l.Frames[0].Function == "" }

// lackingNames returns the native locations that have no name, and if asked, those that have no line.
func lackingNames(p *stack.Profile, lines bool) map[*stack.Module][]*stack.Location {
	lacking, seen := map[*stack.Module][]*stack.Location{}, map[*stack.Location]bool{}
	for ; p != nil; p = p.Waits {
		for _, s := range p.Samples {
			for _, l := range s.Stack {
				f := &l.Frames[0]
				if l.Module != nil && (f.Lang == stack.Native || f.Lang == "") && (nameless(l) || lines && f.Line == 0) && !seen[l] {
					seen[l], lacking[l.Module] = true, append(lacking[l.Module], l)
				}
			}
		}
	}
	return lacking
}

// renameIn reports whether the file had a name for any location that lacked one.
func renameIn(file *symbols.Module, plain *stack.Module, locations []*stack.Location) (helped bool) {
	start, end, offset := file.Text()
	addresses := make([]uint64, len(locations))
	for i, l := range locations {
		switch f := &l.Frames[0]; {
		case f.Lang == stack.Native:
			addresses[i] = uint64(f.Offset)
		case end == 0:
			return false // a debug file alone does not say where in the program's file its code lay
		default: // another tool's profile, which tells no language, has the addresses of the process
			addresses[i] = l.Address - (plain.Start - plain.Offset) + (start - offset)
		}
	}
	names := New(unwind.NewCache())
	for i, calls := range file.Name(addresses) {
		if l := locations[i]; len(calls) > 0 && calls[0].Function != "" {
			helped = helped || nameless(l)
			l.Frames = names.describe(file, &stack.Location{Module: plain, Address: addresses[i]}, calls)
		}
	}
	return helped
}
