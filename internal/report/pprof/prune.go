package pprof

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/stack"
)

const (
	maxPattern = 16 << 10 // bytes
	// maxPruning bounds the size of the compiled patterns times the length of all the names, which is what matching may cost.
	maxPruning = 1 << 32
)

// compile returns nil for a pattern that is invalid, or that would take too long over so many bytes of names.
func compile(pattern string, nameBytes int) *regexp.Regexp {
	if len(pattern) > maxPattern {
		return nil
	}
	pattern = "^(" + pattern + ")$"
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil
	}
	if program, err := syntax.Compile(parsed.Simplify()); err != nil || len(program.Inst)*nameBytes > maxPruning {
		return nil
	}
	compiled, _ := regexp.Compile(pattern)
	return compiled
}

// prune takes off each stack the outermost function that matches drop but not keep, and all that it calls.
// A heap profile hides the allocator so. As in pprof, matches at the very root of a stack stay.
func (p *parser) prune(drop, keep string) {
	nameBytes := 0
	for _, f := range p.functions {
		nameBytes += 1 + max(len(f.name), len(f.systemName))
	}
	dropped, kept := compile(drop, nameBytes), compile(keep, nameBytes)
	if dropped == nil || kept == nil {
		p.profile.Notes = append(p.profile.Notes, "warning: the file's pattern of frames to drop is invalid or too costly, so they are shown")
		return
	}
	known := map[string]bool{}
	unwanted := func(f stack.Frame) bool {
		name := f.Label()
		if _, ok := known[name]; !ok && f.Function != "" {
			bare := withoutParameters(name)
			known[name] = dropped.MatchString(bare) && !kept.MatchString(bare)
		}
		return known[name]
	}
	cuts := map[*stack.Location]int{} // how many of a location's frames go, from the innermost
	for _, l := range p.locations {
		for i, f := range l.Frames {
			if unwanted(f) {
				cuts[l] = i + 1
			}
		}
	}
	shortened := map[*stack.Location]*stack.Location{}
	for i := range p.profile.Samples {
		s, rooted := &p.profile.Samples[i], false
		for at, l := range slices.Backward(s.Stack) {
			rooted = rooted || cuts[l] == 0
			if !rooted || cuts[l] == 0 {
				continue
			}
			if shortened[l] == nil {
				shortened[l] = &stack.Location{Module: l.Module, Address: l.Address, Frames: l.Frames[cuts[l]:]}
			}
			s.Stack[at] = shortened[l]
			if len(shortened[l].Frames) == 0 {
				at++
			}
			s.Stack = s.Stack[at:]
			break
		}
	}
}

// withoutParameters cuts a C++ name at its list of parameters.
func withoutParameters(name string) string {
	masked := strings.NewReplacer("(anonymous namespace)", "_anonymous namespace_", "operator()", "operator__").Replace(name)
	if i := strings.IndexByte(masked, '('); i > 0 && masked[i-1] != '.' { // Go has "pkg.(*T).method"
		return name[:i]
	}
	return name
}
