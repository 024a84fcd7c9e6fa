package flame

import (
	"cmp"
	"strings"

	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
)

// group is what gives a function its colour: its package, or else its module or script.
func group(f *calls.Function) string {
	return cmp.Or(stack.Package(f.Name, f.File), f.Origin())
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
