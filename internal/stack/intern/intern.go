// Package intern numbers values and stacks from zero, in the order in which
// they are first seen, so that they compare and index as integers.
package intern

import "encoding/binary"

// A Table numbers values. Its zero value is empty.
type Table[T comparable] struct {
	Values []T // by number
	ids    map[T]int32
}

// ID returns the number of value.
func (t *Table[T]) ID(value T) int32 {
	id, _ := t.Add(value)
	return id
}

// Add is ID that also reports whether value is new.
func (t *Table[T]) Add(value T) (id int32, added bool) {
	if id, known := t.ids[value]; known {
		return id, false
	}
	if t.ids == nil {
		t.ids = map[T]int32{}
	}
	id = int32(len(t.Values))
	t.ids[value] = id
	t.Values = append(t.Values, value)
	return id, true
}

// Stacks numbers sequences of numbers, such as those that a Table gave to frames. Its zero value is empty.
type Stacks struct {
	ids map[string]int32
	key []byte
}

// ID returns the number of a stack. It does not keep frames.
func (s *Stacks) ID(frames []int32) int32 {
	s.key = s.key[:0]
	for _, frame := range frames {
		s.key = binary.LittleEndian.AppendUint32(s.key, uint32(frame))
	}
	if id, known := s.ids[string(s.key)]; known {
		return id
	}
	if s.ids == nil {
		s.ids = map[string]int32{}
	}
	id := int32(len(s.ids))
	s.ids[string(s.key)] = id
	return id
}
