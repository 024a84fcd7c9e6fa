package elfview

import (
	"bytes"
	"compress/zlib"
	"debug/elf"
	"testing"
)

func TestSeekKeepsOnlyWhatIsAskedFor(t *testing.T) {
	const size, megabyte = 24 << 20, 1 << 20
	want := make([]byte, size)
	for i := 0; i < size; i += 64 {
		le.PutUint32(want[i:], uint32(i)+1)
	}
	var packed bytes.Buffer
	w, _ := zlib.NewWriterLevel(&packed, zlib.BestSpeed)
	if _, err := w.Write(want); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	c := &Content{size: size, packed: packed.Bytes(), method: elf.COMPRESS_ZLIB}
	defer (&File{sections: []Section{{content: c}}}).Close()
	check := func(start, end uint64) {
		t.Helper()
		c.Seek(start, end)
		if got := c.Range(start, end); !bytes.Equal(got[start:end], want[start:end]) {
			t.Errorf("wrong bytes from %d to %d", start, end)
		}
	}
	check(0, 100)
	check(10*megabyte, 10*megabyte+100)
	check(10*megabyte, 11*megabyte)
	check(size-100, size)
	if c.Inflated() > megabyte {
		t.Errorf("%d bytes were kept on the way", c.Inflated())
	}
	check(11*megabyte-100, 12*megabyte) // from a filled range into what was passed over
	check(15*megabyte, 16*megabyte)
	check(0, size)
}
