package procfs

import "bytes"

// These read the number at the start of text and skip the one separator after
// it. They allocate nothing, since some run for every thread at every sample.

func decimal(text []byte) (value uint64, rest []byte) {
	for i, c := range text {
		if c < '0' || c > '9' {
			return value, text[i+1:]
		}
		value = value*10 + uint64(c-'0')
	}
	return value, nil
}

func hexadecimal(text []byte) (value uint64, rest []byte) {
	text = bytes.TrimPrefix(text, []byte("0x"))
	for i, c := range text {
		switch {
		case c >= '0' && c <= '9':
			value = value<<4 | uint64(c-'0')
		case c >= 'a' && c <= 'f':
			value = value<<4 | uint64(c-'a'+10)
		default:
			return value, text[i+1:]
		}
	}
	return value, nil
}

func skipFields(text []byte, count int) []byte {
	for range count {
		_, text, _ = bytes.Cut(text, []byte(" "))
	}
	return text
}
