package printable

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// WriteJSON writes the result of [JSON] as a line.
func WriteJSON(w io.Writer, value any) error {
	encoded, err := JSON(value)
	if err == nil {
		_, err = w.Write(append(encoded, '\n'))
	}
	return err
}

// JSON encodes a value on one line. It also escapes the C1 controls and
// direction overrides, which encoding/json lets through to a terminal.
func JSON(value any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	text := bytes.TrimSuffix(encoded.Bytes(), []byte("\n"))
	var escaped []byte
	copied := 0
	for i, b := range text {
		if b <= '~' || !utf8.RuneStart(b) {
			continue
		}
		if r, size := utf8.DecodeRune(text[i:]); !unicode.IsGraphic(r) {
			escaped = append(escaped, text[copied:i]...)
			for _, unit := range utf16.AppendRune(nil, r) {
				escaped = fmt.Appendf(escaped, `\u%04x`, unit)
			}
			copied = i + size
		}
	}
	if escaped == nil {
		return text, nil
	}
	return append(escaped, text[copied:]...), nil
}
