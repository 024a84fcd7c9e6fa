package symbols

import (
	"bytes"
	"strings"
)

// shorten drops the template arguments, ABI tags and lambdas' parameters from a
// qualified name. Of Rust's "<Type as Trait>::method" it keeps "Type::method".
func shorten(name string) string {
	name = strings.ReplaceAll(name, "()::", "::") // the function around a lambda or a local type
	if !strings.ContainsAny(name, "<[{") {
		return name
	}
	const maxNested = 4
	for range maxNested {
		if end := closing(name); end > 0 && name[0] == '<' {
			name = selfType(name[1:end]) + name[end+1:]
		}
	}
	var short []byte
	for i := 0; i < len(name); i++ {
		rest, sofar := name[i:], name[:i]
		if strings.HasSuffix(sofar, "operator") {
			if sign := operatorSign(rest); sign != "" {
				short, i = append(short, sign...), i+len(sign)-1
				continue
			}
		}
		opens := rest[0] == '<' || strings.HasPrefix(rest, "[abi:") || rest[0] == '(' && strings.HasSuffix(sofar, "{lambda")
		if !opens || i == 0 {
			short = append(short, rest[0])
			continue
		}
		end := closing(rest)
		if end < 0 {
			return string(short) + rest
		}
		short = bytes.TrimSuffix(bytes.TrimSuffix(short, []byte(" ")), []byte("::"))
		switch inner := rest[1:end]; {
		case strings.HasPrefix(inner, "lambda("): // as GCC names the type in DWARF
			short = append(short, "::{lambda}"...)
		case strings.HasPrefix(inner, "impl "):
			short = append(short, "::{impl}"...)
		}
		i += end
	}
	return string(short)
}

// operatorSign returns the C++ operator that text starts with, if it could be taken for a bracket.
func operatorSign(text string) string {
	for _, sign := range [...]string{"<=>", "<<=", "<<", "<=", "<"} {
		if strings.HasPrefix(text, sign) {
			return sign
		}
	}
	return ""
}

// selfType returns what to show of Rust's "Type as Trait": the type, unless that is no path, as "&T" or "F" is not.
func selfType(inner string) string {
	for i := 0; i < len(inner); i++ {
		if inner[i] == '<' {
			end := closing(inner[i:])
			if end < 0 {
				break
			}
			i += end
		} else if trait, ok := strings.CutPrefix(inner[i:], " as "); ok {
			if head, _, _ := strings.Cut(inner[:i], "<"); !strings.Contains(head, "::") || strings.ContainsAny(head, "([ ") {
				return trait
			}
			return strings.TrimLeft(inner[:i], "&")
		}
	}
	if start := strings.IndexAny(inner, "[("); start >= 0 && !strings.Contains(inner[:start], "<") {
		return inner[:start] + map[byte]string{'[': "[_]", '(': "(_)"}[inner[start]] // a slice or a tuple
	}
	return inner
}

// closing returns the index of the bracket that matches the one that text starts with, or -1.
func closing(text string) int {
	if text == "" || !strings.Contains("<([", text[:1]) {
		return -1
	}
	open, kind := text[0], strings.IndexByte("<([", text[0])
	depth := 0
	for i := range len(text) {
		switch c := text[i]; {
		case c == open:
			depth++
		case c == ">)]"[kind] && (c != '>' || text[i-1] != '-'):
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return -1
}
