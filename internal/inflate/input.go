package inflate

// input is a stream of bits, lowest first. Past its end it gives zeros.
type input struct {
	data  []byte
	next  int    // the first byte that count does not cover
	bits  uint64 // above count, each is zero or the stream's
	count uint
}

// peek returns at least the next 16 bits.
func (in *input) peek() uint64 {
	for ; in.count < 16; in.next, in.count = in.next+1, in.count+8 {
		if in.next < len(in.data) {
			in.bits |= uint64(in.data[in.next]) << in.count
		}
	}
	return in.bits
}

// take consumes up to 16 bits.
func (in *input) take(n uint) int {
	value := in.peek() & (1<<n - 1)
	in.bits, in.count = in.bits>>n, in.count-n
	return int(value)
}

// symbol consumes a code, but not its extra bits.
func (in *input) symbol(c *code) entry {
	e := c.find(in.peek())
	in.take(e.codeBits())
	return e
}

// offset is the first byte of which nothing has been consumed.
func (in *input) offset() int { return in.next - int(in.count/8) }

func (in *input) overrun() bool { return in.offset() > len(in.data) }

func (in *input) skipToByte() { in.next, in.bits, in.count = in.offset(), 0, 0 }
