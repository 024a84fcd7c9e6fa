package hotspot

import "strings"

// spellSignature turns "(J[Ljava/lang/String;)V" into "(long, java.lang.String[])".
func spellSignature(descriptor string) (string, bool) {
	descriptor, opened := strings.CutPrefix(descriptor, "(")
	parameters, _, closed := strings.Cut(descriptor, ")")
	types, ok := spellTypes(parameters)
	// One that was cut for its length has lost its end.
	if opened && !closed && strings.HasSuffix(descriptor, "…") {
		return "(…)", true
	}
	return "(" + strings.Join(types, ", ") + ")", opened && closed && ok
}

// spellTypes spells out a run of type descriptors.
func spellTypes(descriptors string) (types []string, ok bool) {
	const letters = "BCDFIJSZ"
	primitives := [...]string{"byte", "char", "double", "float", "int", "long", "short", "boolean"}
	for descriptors != "" {
		element := strings.TrimLeft(descriptors, "[")
		brackets := strings.Repeat("[]", len(descriptors)-len(element))
		if element == "" {
			return nil, false
		}
		if i := strings.IndexByte(letters, element[0]); i >= 0 {
			types, descriptors = append(types, primitives[i]+brackets), element[1:]
			continue
		}
		class, rest, ended := strings.Cut(element[1:], ";")
		if !ended || element[0] != 'L' {
			return nil, false
		}
		types, descriptors = append(types, spellClass(class)+brackets), rest
	}
	return types, true
}

// spellClass gives a class's name as Java does. A hidden one has its address after a plus sign in the VM.
func spellClass(internal string) string {
	if strings.HasPrefix(internal, "[") {
		if types, ok := spellTypes(internal); ok && len(types) == 1 {
			return types[0]
		}
	}
	return strings.Replace(strings.ReplaceAll(internal, "/", "."), "+0x", "/0x", 1)
}
