package printable

import (
	"bytes"
	"encoding/json"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// WriteJSON writes a value as one line. It also escapes the C1 controls and
// direction overrides, which encoding/json lets through to a terminal.
func WriteJSON(w io.Writer, value any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	var escaped []byte
	for rest := encoded.Bytes(); ; {
		i := bytes.IndexFunc(rest, func(r rune) bool { return r > '~' && !unicode.IsGraphic(r) })
		if i < 0 {
			if escaped != nil {
				rest = append(escaped, rest...)
			}
			_, err := w.Write(rest)
			return err
		}
		r, size := utf8.DecodeRune(rest[i:])
		escaped, rest = AppendJSONRune(append(escaped, rest[:i]...), r), rest[i+size:]
	}
}

// AppendJSONRune appends a character of a JSON string, as an escape if it could act on a terminal.
func AppendJSONRune(text []byte, r rune) []byte {
	if unicode.IsGraphic(r) {
		return utf8.AppendRune(text, r)
	}
	const digits = "0123456789abcdef"
	for _, unit := range utf16.AppendRune(nil, r) {
		text = append(text, '\\', 'u', digits[unit>>12], digits[unit>>8&15], digits[unit>>4&15], digits[unit&15])
	}
	return text
}
