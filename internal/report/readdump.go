package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/fpstack/fpstack/internal/stack"
)

// IsDump reports whether a file begins as a dump that was saved as JSON does.
func IsDump(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 512)) // ReadDump says what is wrong
	return bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) && bytes.Contains(head, []byte(`"processes"`))
}

// ReadDump reads one. Its errors leave the path to the caller.
func ReadDump(path string) (*stack.Dump, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	data, err := readAll(file)
	if err != nil {
		return nil, err
	}
	var dump stack.Dump
	if err := json.Unmarshal(data, &dump); err != nil {
		return nil, fmt.Errorf("it is not a whole dump: %w", err)
	}
	if dump.Schema > stack.Schema {
		return nil, fmt.Errorf("its schema is %d, and this fpstack reads %d; use a newer one", dump.Schema, stack.Schema)
	}
	if len(dump.Processes) == 0 {
		return nil, errors.New("it is a dump of no process")
	}
	return &dump, nil
}
