package diagnose

// maxText bounds a path or a message that is read from the target.
const maxText = 4096

// ints returns count 32-bit words, or nil.
func (t *target) ints(addr uint64, count int) []uint32 {
	data, ok := t.memory.Struct(addr, 4*uint64(count))
	if !ok {
		return nil
	}
	words := make([]uint32, count)
	for i := range words {
		words[i] = data.Uint32(4 * uint64(i))
	}
	return words
}

// text returns a C string, or "".
func (t *target) text(addr uint64) string {
	text, _ := t.memory.CString(addr, maxText)
	return text
}
