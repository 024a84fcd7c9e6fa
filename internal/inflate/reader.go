package inflate

// A Reader gives a stream's output to a caller that does not keep all of it.
type Reader struct {
	*Decoder
	window []byte
	given  int // how much of the window has been read
}

// NewReader returns a Reader at the start of a stream.
func NewReader(stream []byte) *Reader {
	const ahead = 8 * History
	return &Reader{Decoder: New(stream), window: make([]byte, 0, History+ahead+Slack)}
}

func (r *Reader) Read(p []byte) (int, error) {
	if r.given == len(r.window) {
		r.given = copy(r.window, r.window[max(0, r.given-History):])
		var err error
		if r.window, err = r.Extend(r.window[:r.given], cap(r.window)-Slack); r.given == len(r.window) {
			return 0, err
		}
	}
	n := copy(p, r.window[r.given:])
	r.given += n
	return n, nil
}
