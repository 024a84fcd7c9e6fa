package node

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/symbols"
)

const (
	metadataPrefix = "v8dbg_"
	builtinPrefix  = "Builtins_"
	internalPrefix = "_ZN2v88internal" // v8::internal::
)

// v8Symbols is all that we need from the symbol table.
type v8Symbols struct {
	// constants is the metadata by shortened name, and the version as "major" and "minor".
	constants     map[string]int64
	builtins      []builtin
	entries       []symbols.Symbol // the C++ between V8's API and its entry builtins
	bytecodeSizes []byte           // of each bytecode, for each of the three operand widths
}

// scanSymbols reads the file and not the process, which may be yet to start.
func scanSymbols(image *symbols.Image) *v8Symbols {
	found := &v8Symbols{constants: make(map[string]int64, 1024)}
	constant := func(name string, s symbols.Symbol) {
		found.constants[name] = 0 // those that are zero are in .bss
		if data := image.Bytes(s.Addr); len(data) >= 4 {
			found.constants[name] = int64(int32(binary.LittleEndian.Uint32(data)))
		}
	}
	// Not all of v8::internal, which is most of the table.
	for s := range image.Symbols(metadataPrefix, builtinPrefix, internalPrefix+"9Execution", internalPrefix+"7Version",
		internalPrefix+"12_GLOBAL__N_1", internalPrefix+"11interpreter9Bytecodes") {
		switch {
		case strings.HasPrefix(s.Name, metadataPrefix):
			constant(shorten(s.Name[len(metadataPrefix):]), s)
		case strings.HasPrefix(s.Name, builtinPrefix):
			found.builtins = append(found.builtins, builtin{name: s.Name, start: s.Addr, size: s.Size})
		case isEntry(s.Name[len(internalPrefix):]):
			found.entries = append(found.entries, s)
		case s.Name == internalPrefix+"7Version6major_E":
			constant("major", s)
		case s.Name == internalPrefix+"7Version6minor_E":
			constant("minor", s)
		case s.Name == internalPrefix+"11interpreter9Bytecodes14kBytecodeSizesE":
			if data := image.Bytes(s.Addr); uint64(len(data)) >= s.Size {
				found.bytecodeSizes = data[:s.Size]
			}
		}
	}
	slices.SortFunc(found.builtins, func(x, y builtin) int { return cmp.Compare(x.start, y.start) })
	return found
}

// isEntry matches Execution::* and the Invoke functions beneath them.
func isEntry(name string) bool {
	if local, ok := strings.CutPrefix(name, "12_GLOBAL__N_1"); ok {
		local = strings.TrimPrefix(local, "L")
		return strings.HasPrefix(local, "6InvokeE") || strings.HasPrefix(local, "18InvokeWithTryCatchE")
	}
	return strings.HasPrefix(name, "9Execution")
}

// shorten drops the C++ type from class_CLASS__FIELD__TYPE and the enumerator
// from type_CLASS__ENUMERATOR, whose spelling changes with every version.
func shorten(name string) string {
	end := strings.Index(name, "__")
	if end >= 0 && strings.HasPrefix(name, "class_") {
		field, _, _ := strings.Cut(name[end+2:], "__")
		end += 2 + len(field)
	}
	if end < 0 {
		return name
	}
	return name[:end]
}
