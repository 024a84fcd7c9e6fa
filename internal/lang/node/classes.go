package node

import (
	"slices"
	"strings"
	"unicode/utf16"
)

// V8 knows a method as "run" alone: only a call's receiver leads to its class. So classes are
// read from the source. That takes no parser, just brackets, and what can hide one.

// maxClassSource bounds the characters of a script whose methods get their class's name.
const maxClassSource = 16 << 20

// qualify gives "Fast.run" for a method that starts at a position, and false if the source could not be read.
func (r *runtime) qualify(s *script, source ref, name string, start int64) (string, bool) {
	if name == "" || start <= 0 || !s.counted || strings.Contains(name, ".") {
		return name, true
	}
	if s.classes == nil && r.heap.int32(source, r.stringLength) <= maxClassSource {
		var text []uint16
		if !r.heap.characters(source, maxClassSource, func(part []uint16) { text = append(text, part...) }) {
			return "", false
		}
		s.classes = findMethods(text)
	}
	if class := s.classes[start]; class != "" && class != name {
		return class + "." + name, true
	}
	return name, true
}

// A bracket is one that is open.
type bracket struct {
	closer uint16 // '`' for the "${" of a template
	class  string // if it opens the body of a named class
}

// findMethods returns the class of each method, by the position of the parenthesis that opens its
// parameters. A slash is told from a regular expression by the token before it, which can go
// wrong; the brackets are then most unlikely to match, and if they do not, it returns none.
func findMethods(text []uint16) map[int64]string {
	methods, open := map[int64]string{}, []bracket{}
	class, classDepth := "", -1 // of one whose body is yet to open
	var previous []uint16       // the last token
	for at := 0; at < len(text); {
		c, end := text[at], at+1
		switch {
		case c <= ' ':
			at++
			continue
		case hasAt(text, at, "//"), at == 0 && hasAt(text, at, "#!"):
			at = after(text, at, "\n")
			continue
		case hasAt(text, at, "/*"):
			at = after(text, at+2, "*/")
			continue
		case c == '"', c == '\'', c == '/' && expectsOperand(previous):
			end = endOfLiteral(text, at)
		case c == '`', c == '}' && len(open) > 0 && open[len(open)-1].closer == '`':
			if c == '}' {
				open = open[:len(open)-1]
			}
			end = endOfTemplateText(text, at+1)
			if text[end-1] == '{' {
				open = append(open, bracket{closer: '`'})
			}
		case inName(c):
			for end < len(text) && inName(text[end]) {
				end++
			}
			if is(previous, "class") && !is(text[at:end], "extends") && end-at <= maxName {
				class, classDepth = string(utf16.Decode(text[at:end])), len(open)
			}
		case c == '(':
			if len(open) > 0 && open[len(open)-1].class != "" {
				methods[int64(at)] = open[len(open)-1].class
			}
			open = append(open, bracket{closer: ')'})
		case c == '[':
			open = append(open, bracket{closer: ']'})
		case c == '{' && classDepth == len(open):
			open, classDepth = append(open, bracket{'}', class}), -1
		case c == '{':
			open = append(open, bracket{closer: '}'})
		case c == ')', c == ']', c == '}':
			if len(open) == 0 || open[len(open)-1].closer != c {
				return map[int64]string{}
			}
			open = open[:len(open)-1]
		}
		if is(previous, ".") && inName(c) { // a property is no keyword
			at--
		}
		previous, at = text[at:end], end
	}
	if len(open) > 0 {
		clear(methods)
	}
	return methods
}

func inName(c uint16) bool {
	return c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' || c == '_' || c == '$' || c == '#' || c > 0xa0
}

func is(token []uint16, word string) bool { return len(token) == len(word) && hasAt(token, 0, word) }

func hasAt(text []uint16, at int, word string) bool {
	for i := range len(word) {
		if at+i >= len(text) || text[at+i] != uint16(word[i]) {
			return false
		}
	}
	return true
}

// after returns the position after the next occurrence of a word, or else the end.
func after(text []uint16, at int, word string) int {
	for at < len(text) && !hasAt(text, at, word) {
		at++
	}
	return min(at+len(word), len(text))
}

// expectsOperand reports whether a slash after a token starts a regular expression.
func expectsOperand(token []uint16) bool {
	if len(token) == 0 {
		return true
	}
	if last := token[len(token)-1]; !inName(last) {
		return !strings.ContainsRune(")]\"'`", rune(last))
	}
	keywords := []string{"return", "typeof", "case", "in", "of", "else", "do", "void", "yield", "await", "throw"}
	return slices.ContainsFunc(keywords, func(keyword string) bool { return is(token, keyword) })
}

// endOfLiteral returns the end of a string or a regular expression, or else that of its line.
func endOfLiteral(text []uint16, start int) int {
	inSet := false
	for at := start + 1; at < len(text); at++ {
		switch c := text[at]; {
		case c == '\\':
			at++
		case c == '\n', c == text[start] && !inSet:
			return at + 1
		case text[start] == '/' && (c == '[' || c == ']'):
			inSet = c == '['
		}
	}
	return len(text)
}

// endOfTemplateText returns the position after a template's end, or after its next "${".
func endOfTemplateText(text []uint16, at int) int {
	for ; at < len(text); at++ {
		switch {
		case text[at] == '\\':
			at++
		case text[at] == '`':
			return at + 1
		case hasAt(text, at, "${"):
			return at + 2
		}
	}
	return len(text)
}
