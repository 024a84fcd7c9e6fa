package procfs

import (
	"bytes"
	"strconv"
	"strings"
)

// Status is a file of "Key: value" lines, such as status.
type Status []byte

// ReadStatus reads the status file of a process or thread.
func ReadStatus(id int) (Status, error) { return readFile(Path(id) + "/status") }

// Field returns the value of a key, or "".
func (s Status) Field(key string) string {
	for line := range bytes.Lines(s) {
		if len(line) > len(key) && line[len(key)] == ':' && string(line[:len(key)]) == key {
			return string(bytes.TrimSpace(line[len(key)+1:]))
		}
	}
	return ""
}

// Ints returns the decimal numbers of a key, such as Uid or NSpid.
func (s Status) Ints(key string) []int {
	var numbers []int
	for field := range strings.FieldsSeq(s.Field(key)) {
		if number, err := strconv.Atoi(field); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// Int returns the first number of a key, or 0.
func (s Status) Int(key string) int {
	number, _ := decimal([]byte(s.Field(key)))
	return int(number)
}

// Bit reports whether a bit is set in a hexadecimal mask, such as CapEff or SigCgt.
func (s Status) Bit(key string, bit int) bool { return s.Mask(key)>>bit&1 != 0 }

// Mask returns a field that is a hexadecimal mask.
func (s Status) Mask(key string) uint64 {
	mask, _ := hexadecimal([]byte(s.Field(key)))
	return mask
}
