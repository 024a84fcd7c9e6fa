package symbols

import (
	"strconv"
	"strings"
)

// Cython compiles a function to up to three in C, each of which calls the next: one that unpacks
// Python's arguments, the body of a def, and the body of a cdef or cpdef. After the prefix come the
// enclosing packages, classes and functions, each as its length, its name and "_"; then a
// counter, unless it would be zero; then the name: __pyx_pf_3pkg_4grid_4Grid_2step.
const (
	cythonWrapper = "__pyx_pw_"
	cythonDef     = "__pyx_pf_"
	cythonCdef    = "__pyx_f_"
	// cythonGenerator is the body of a generator or a coroutine, which has only a number for a name.
	cythonGenerator = "__pyx_gb_"
)

// cythonNames is what a module's symbols say of its Cython functions.
type cythonNames struct {
	// scopes has the start of each wrapper's name, up to each "_" that ends a scope.
	scopes map[string]bool
	depths map[string]int // of the innermost C function of each name that has a symbol
}

// nameCython gives Cython's functions the names that their source has.
func (m *Module) nameCython(named [][]Call) {
	var known *cythonNames
	for _, calls := range named {
		var callee string
		for i := range calls {
			call := &calls[i]
			if !strings.HasPrefix(call.Short, "__pyx_") {
				continue
			}
			if known == nil {
				known = m.cythonNames()
			}
			name, depth := known.parse(call.Short)
			if name == "" {
				continue
			}
			// Where the body is a frame too, the wrapper must not look like a second call.
			wraps := name == callee || known.depths[name] > depth
			callee = name
			if wraps {
				name += [...]string{" (wrapper)", " (def wrapper)"}[min(depth, 1)]
			}
			call.Function, call.Short = name, name
		}
	}
}

func (m *Module) cythonNames() *cythonNames {
	known := &cythonNames{scopes: map[string]bool{}, depths: map[string]int{}}
	var names []string
	for symbol := range m.Symbols(cythonWrapper, cythonDef, cythonCdef, "_ZL") { // static functions, if it was compiled as C++
		if strings.Contains(symbol.Name, "__pyx_") {
			_, short := Demangle(symbol.Name)
			names = append(names, short)
		}
	}
	for _, name := range names {
		if rest, ok := strings.CutPrefix(name, cythonWrapper); ok {
			splitCython(rest, func(end int) bool {
				known.scopes[rest[:end]] = known.scopes[rest[:end]] || isWrappersScope(rest[end:])
				return known.scopes[rest[:end]]
			})
		}
	}
	for _, symbol := range names {
		name, depth := known.parse(symbol)
		known.depths[name] = max(known.depths[name], depth)
	}
	return known
}

// isWrappersScope tells by what follows, since a wrapper's counter is never zero: in "3get_value", 3 is the counter.
func isWrappersScope(rest string) bool {
	return rest[0] >= '0' && rest[0] <= '9' || strings.HasPrefix(rest, "lambda") || strings.HasPrefix(rest, "generator")
}

// parse returns a function's qualified name, or "", and how many C functions may come before this one.
func (known *cythonNames) parse(symbol string) (name string, depth int) {
	if _, rest, fused := strings.Cut(symbol[min(len("__pyx_"), len(symbol)):], "__pyx_"); fused && strings.HasPrefix(symbol, "__pyx_fuse_") {
		symbol = "__pyx_" + rest
	}
	if strings.HasPrefix(symbol, "__pyx_lambda_funcdef_") {
		return "<lambda>", 1
	}
	for depth, prefix := range []string{cythonWrapper, cythonDef, cythonCdef, cythonGenerator} {
		if rest, ok := strings.CutPrefix(symbol, prefix); ok {
			return splitCython(rest, func(end int) bool {
				return prefix == cythonCdef || prefix == cythonDef && known.scopes[rest[:end]] || isWrappersScope(rest[end:])
			}), depth
		}
	}
	return "", 0
}

// splitCython joins the parts of a name with dots. isScope decides whether what ends at an index is a scope.
func splitCython(text string, isScope func(end int) bool) string {
	var parts []string
	for at := 0; ; {
		name := strings.TrimLeft(text[at:], "0123456789")
		start := len(text) - len(name)
		length, err := strconv.Atoi(text[at:start])
		if err != nil || length >= len(name)-1 || name[length] != '_' || !isScope(start+length+1) && len(parts) > 0 {
			if len(parts) == 0 || name == "" {
				return ""
			}
			return strings.Join(append(parts, name), ".")
		}
		parts, at = append(parts, name[:length]), start+length+1
	}
}
