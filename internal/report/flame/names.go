package flame

import (
	"strings"

	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
)

// group is what gives a function its colour: its module or script, or its
// package in Go, where a whole program is one module.
func group(f *calls.Function) string {
	if f.Lang != stack.Go && !strings.HasSuffix(f.File, ".go") {
		return f.Origin()
	}
	name, _, _ := strings.Cut(f.Name, "[")
	name, _, _ = strings.Cut(name, " ")
	slash := strings.LastIndexByte(name, '/') + 1
	last, _, qualified := strings.Cut(name[slash:], ".")
	if !qualified {
		return "runtime" // only its assembly has bare names
	}
	return name[:slash] + last
}

// brief is a name for a narrow box. Its package, namespace or type is left out, since neighbours tend to share that.
func brief(f *calls.Function) string {
	name, start, depth := f.Name, 0, 0
	if f.Kind != calls.Code {
		return name
	}
	for i := 0; i < len(name) && (name[i] != ' ' || depth > 0); i++ {
		switch name[i] {
		case '(', '[', '<', '{':
			depth++
		case ')', ']', '>', '}':
			depth--
		case '.', ':':
			if depth == 0 && beginsOwnName(name[i+1:]) {
				start = i + 1
			}
		}
	}
	return name[start:]
}

// beginsOwnName tells a function's name from what compilers add to one, and from a file's ending.
func beginsOwnName(rest string) bool {
	word := rest[:len(rest)-len(strings.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_~"))]
	switch word {
	case "", "func", "gowrap", "deferwrap", "cold", "part", "isra", "constprop", "lto_priv", "llvm", "so", "py", "js":
		return false
	}
	return !strings.Contains(rest, "+0x")
}
