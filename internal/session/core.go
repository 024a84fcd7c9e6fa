package session

import (
	"errors"

	"github.com/fpstack/fpstack/internal/stack"
)

// DumpCore reads every thread of a core file.
func DumpCore(string, Options) (*stack.Dump, error) { return nil, errors.ErrUnsupported }
