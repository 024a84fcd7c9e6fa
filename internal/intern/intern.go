// Package intern gives equal stacks one value.
package intern

import "encoding/binary"

// Stacks maps sequences of numbers, such as a stack's addresses, to values.
// A key is built up with Add; looking it up allocates nothing. The zero value is ready.
type Stacks[V any] struct {
	values map[string]V
	key    []byte
}

// Start begins a new key.
func (s *Stacks[V]) Start() { s.key = s.key[:0] }

// Add appends a number to the key.
func (s *Stacks[V]) Add(n uint64) { s.key = binary.AppendUvarint(s.key, n) }

// Get returns the value of the key.
func (s *Stacks[V]) Get() (V, bool) {
	value, known := s.values[string(s.key)]
	return value, known
}

// Put gives the key a value.
func (s *Stacks[V]) Put(value V) {
	if s.values == nil {
		s.values = map[string]V{}
	}
	s.values[string(s.key)] = value
}
