package symbols

import (
	"strings"

	"github.com/ianlancetaylor/demangle"
)

const (
	// maxMangled bounds the demangler's work and the depth of its recursion.
	maxMangled = 16 << 10
	// maxDemangled is a power of two: a short name can expand without end.
	maxDemangledLog2 = 14
)

// Demangle returns a C++ or Rust symbol as source code has it: in full, and
// without parameters and template arguments. Any other name comes back as it is.
func Demangle(raw string) (full, short string) {
	if !isMangled(raw) || len(raw) > maxMangled {
		return raw, raw
	}
	defer func() {
		if recover() != nil { // the name is untrusted, and the demangler is not ours
			full, short = raw, raw
		}
	}()
	limit := demangle.MaxLength(maxDemangledLog2)
	full, err := demangle.ToString(raw, limit)
	if err != nil {
		return raw, raw
	}
	short = demangle.Filter(raw, limit, demangle.NoParams, demangle.NoEnclosingParams, demangle.NoTemplateParams)
	return full, short
}

func isMangled(name string) bool {
	return strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "_R")
}
