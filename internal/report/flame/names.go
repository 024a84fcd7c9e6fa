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

// headline shortens a long name by leaving out its parameters and template arguments, where the function's own name would be lost.
func headline(name string) string {
	const longest = 80
	if len(name) <= longest {
		return name
	}
	var short []byte
	depth := 0
	for i := range len(name) {
		c, operator := name[i], inOperator(name, i)
		switch {
		case (c == '<' || c == '(') && !operator && (depth > 0 || i > 0 && !strings.ContainsRune(" .:", rune(name[i-1]))):
			if depth == 0 {
				short = append(append(short, c), "…"...)
			}
			depth++
		case (c == '>' || c == ')') && !operator && depth > 0:
			depth--
		}
		if depth == 0 {
			short = append(short, c)
		}
	}
	if depth > 0 { // the brackets are not what they seemed
		return name
	}
	return string(short)
}

// inOperator reports whether a bracket is part of an operator: "operator<<", "operator()" or "->".
func inOperator(name string, i int) bool {
	before := name[max(0, i-len("operator<=")):i]
	switch name[i] {
	case '(':
		return strings.HasSuffix(before, "operator")
	case ')':
		return strings.HasSuffix(before, "operator(")
	}
	return strings.HasSuffix(before, "-") || strings.HasSuffix(strings.TrimRight(before, "<>="), "operator")
}

// beginsOwnName tells a function's name from what compilers add to one, and from a file's ending.
func beginsOwnName(rest string) bool {
	if strings.HasPrefix(rest, "<") { // "outer.<locals>.<lambda>"
		return true
	}
	word := rest[:len(rest)-len(strings.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_~"))]
	switch word {
	case "", "func", "gowrap", "deferwrap", "cold", "part", "isra", "constprop", "lto_priv", "llvm", "so", "py", "js":
		return false
	}
	return !strings.Contains(rest, "+0x")
}
