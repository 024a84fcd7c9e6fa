package hotspot

const longestUnsigned5 = 5

// A compressedStream is numbers in the VM's UNSIGNED5 coding, of one to five bytes each.
type compressedStream struct {
	data []byte
	// excluded is 1 where the coding avoids the zero byte, as it does from JDK 20.
	excluded uint32
	// failed is set once the data has run out, so that a run of reads needs one check at its end.
	failed bool
}

func (v *vm) stream(data []byte) compressedStream {
	if v.layout.jdk >= 20 {
		return compressedStream{data: data, excluded: 1}
	}
	return compressedStream{data: data}
}

func (v *vm) streamAt(addr, most uint64) compressedStream {
	return v.stream(v.memory.Prefix(addr, most))
}

func (s *compressedStream) nextByte() byte {
	if len(s.data) == 0 {
		s.failed = true
		return 0
	}
	b := s.data[0]
	s.data = s.data[1:]
	return b
}

func (s *compressedStream) next() (sum uint32) {
	const continues = 192 // a byte from this value up has another after it
	for i := range longestUnsigned5 {
		b := uint32(s.nextByte())
		sum += (b - s.excluded) << (6 * i)
		if b < continues {
			break
		}
	}
	return sum
}

// nextSigned reads a number whose sign is in its lowest bit.
func (s *compressedStream) nextSigned() int {
	n := s.next()
	return int(int32(n>>1) ^ -int32(n&1))
}
