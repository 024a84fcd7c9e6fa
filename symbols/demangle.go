package symbols

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ianlancetaylor/demangle"
)

const (
	// maxMangled bounds the demangler's work and the depth of its recursion.
	maxMangled = 16 << 10
	// maxDemangled is a power of two: a short name can expand without end.
	maxDemangledLog2 = 14
)

// Demangle returns a C++ or Rust symbol as source code has it: in full, and
// without parameters and template arguments. Any other name is its own full
// form. The short form also lacks what marks a compiler's copy, such as ".cold".
func Demangle(raw string) (full, short string) {
	if !isMangled(raw) || len(raw) > maxMangled {
		return raw, withoutClone(raw)
	}
	defer func() {
		if recover() != nil { // the name is untrusted, and the demangler is not ours
			full, short = raw, raw
		}
	}()
	limit := demangle.MaxLength(maxDemangledLog2)
	mangled := prepareRust(raw)
	full, err := demangle.ToString(mangled, limit)
	if err != nil {
		return raw, raw
	}
	return full, shorten(demangle.Filter(withoutClone(mangled), limit, demangle.NoParams, demangle.NoEnclosingParams, demangle.NoTemplateParams))
}

// prepareRust rewrites the parts of a name in Rust's legacy scheme that the demangler gets wrong.
func prepareRust(raw string) string {
	const hashPart = len("h0123456789abcdef")
	rest, nested := strings.CutPrefix(raw, "_ZN")
	if !nested || !strings.Contains(rest, "17h") {
		return raw
	}
	var kept strings.Builder
	for {
		tail := strings.TrimLeft(rest, "0123456789")
		size, err := strconv.Atoi(rest[:len(rest)-len(tail)])
		if err != nil || size >= len(tail) {
			return raw
		}
		part := tail[:size]
		if tail[size] == 'E' && size == hashPart && strings.TrimRight(part[1:], "0123456789abcdef") == "" && part[0] == 'h' {
			return "_ZN" + kept.String() + rest
		}
		// The demangler drops a leading underscore, which is right only for the padding before an escape.
		if strings.HasPrefix(part, "_") && !strings.HasPrefix(part, "_$") {
			part = "_" + part
		}
		part = unescapeUnicode(part)
		kept.WriteString(strconv.Itoa(len(part)) + part)
		rest = tail[size:]
	}
}

// unescapeUnicode decodes escapes such as "$uf6$". It leaves those of ASCII, the only ones that the demangler knows.
func unescapeUnicode(part string) string {
	var text strings.Builder
	for {
		before, rest, _ := strings.Cut(part, "$")
		escape, after, closed := strings.Cut(rest, "$")
		if !closed {
			return text.String() + part
		}
		digits, isUnicode := strings.CutPrefix(escape, "u")
		if code, err := strconv.ParseInt(digits, 16, 32); isUnicode && err == nil && code > unicode.MaxASCII {
			text.WriteString(before + string(rune(code)))
		} else {
			text.WriteString(part[:len(part)-len(after)])
		}
		part = after
	}
}

func isMangled(name string) bool {
	return strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "_R")
}

// withoutClone cuts what compilers add to the name of a part or a copy of a function: ".isra.0.cold".
func withoutClone(name string) string {
	for {
		rest := name
		if bare := strings.TrimRight(name, "0123456789"); strings.HasSuffix(bare, ".") {
			rest = bare[:len(bare)-1]
		}
		dot := strings.LastIndexByte(rest, '.')
		switch mark := rest[dot+1:]; {
		case dot <= 0:
			return name
		case mark == "cold":
		case rest == name: // the others have a number
			return name
		case !slices.Contains([]string{"part", "isra", "constprop", "lto_priv", "llvm", "__uniq", "specialized"}, mark):
			return name
		}
		name = rest[:dot]
	}
}
