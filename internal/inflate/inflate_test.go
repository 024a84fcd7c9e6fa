package inflate

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func deflate(t testing.TB, data []byte, level int) []byte {
	var packed bytes.Buffer
	w, err := flate.NewWriter(&packed, level)
	if err == nil {
		_, err = w.Write(data)
	}
	if err = errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

// sample is real code and data, with runs, and bytes so uneven that some get the longest codes.
func sample(t testing.TB, size int) []byte {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	var data []byte
	for len(data) < size {
		data = append(data, self[random.IntN(len(self)-size/8):][:size/8]...)
		data = append(data, bytes.Repeat([]byte("abcdefghijk")[random.IntN(11):], size/500)...)
		for range size / 16 {
			data = append(data, byte(random.ExpFloat64()*4))
		}
	}
	return data
}

// inSteps inflates up to limit bytes, and checks that nothing beyond each result is written.
func inSteps(t *testing.T, packed []byte, step, limit int) (out []byte, err error) {
	d, untouched := New(packed), make([]byte, Slack)
	for out = make([]byte, 0, limit+step+2*Slack); err == nil && len(out) < limit; {
		n := len(out) + step
		if out, err = d.Extend(out, n); err == nil && (len(out) < n || !bytes.Equal(out[len(out):][:Slack], untouched)) {
			t.Fatalf("asked for %d bytes, got %d, and after them %x", n, len(out), out[len(out):][:Slack])
		}
	}
	return out, err
}

func TestEveryKindOfBlockInAnySteps(t *testing.T) {
	for _, size := range []int{0, 40, 400_000} {
		data := sample(t, size)
		for _, level := range []int{flate.NoCompression, flate.HuffmanOnly, flate.BestSpeed, flate.BestCompression} {
			packed := deflate(t, data, level)
			if got, err := io.ReadAll(NewReader(packed)); err != nil || !bytes.Equal(got, data) {
				t.Errorf("level %d through a Reader: %d of %d bytes, %v", level, len(got), len(data), err)
			}
			for _, step := range []int{1, 300, 5000, 1 << 20} {
				if got, err := inSteps(t, packed, step, len(data)+1); !errors.Is(err, io.EOF) || !bytes.Equal(got, data) {
					t.Errorf("level %d in steps of %d: %d of %d bytes, %v", level, step, len(got), len(data), err)
				}
			}
		}
	}
}

func TestAStreamCutShortGivesOnlyWhatItHolds(t *testing.T) {
	data := sample(t, 2000)
	for _, level := range []int{flate.NoCompression, flate.BestCompression} {
		packed := deflate(t, data, level)
		most := 0
		for size := range len(packed) {
			got, err := inSteps(t, packed[:size], 1000, len(data)+1)
			if !errors.Is(err, io.ErrUnexpectedEOF) || !bytes.HasPrefix(data, got) || len(got) < most {
				t.Fatalf("level %d cut at %d: %d bytes, %v", level, size, len(got), err)
			}
			most = len(got)
		}
		if most != len(data) {
			t.Errorf("level %d: the last byte cost %d", level, len(data)-most)
		}
	}
}

// An empty block with the fixed codes takes ten bits, which must not cost the building of those.
func TestManyEmptyBlocks(t *testing.T) {
	const fourEmpty, lastWithA = "\x02\x08\x20\x80\x00", "\x4b\x04\x00"
	data := sample(t, 2000)
	var packed bytes.Buffer
	packed.WriteString(strings.Repeat(fourEmpty, 10_000))
	w, _ := flate.NewWriter(&packed, flate.BestCompression)
	if _, err := w.Write(data); errors.Join(err, w.Flush()) != nil {
		t.Fatal(err)
	}
	packed.WriteString(lastWithA) // the fixed codes again, after others
	testprog.Capped(t, 1, func() {
		if got, err := inSteps(t, packed.Bytes(), 1000, len(data)+2); !errors.Is(err, io.EOF) || string(got) != string(data)+"a" {
			t.Errorf("%d of %d bytes, %v", len(got), len(data)+1, err)
		}
	})
}

func FuzzAgainstTheStandardLibrary(f *testing.F) {
	for _, level := range []int{flate.NoCompression, flate.HuffmanOnly, flate.BestCompression} {
		f.Add(deflate(f, sample(f, 40), level), uint16(7))
		f.Add(deflate(f, sample(f, 3000), level), uint16(2000))
	}
	f.Fuzz(func(t *testing.T, packed []byte, step uint16) {
		const limit = 1 << 17
		want, wantErr := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(packed)), limit))
		got, err := inSteps(t, packed, 1+int(step), limit)
		// Near a cut, either may give a symbol more.
		shared := min(len(got), len(want))
		if !bytes.Equal(got[:shared], want[:shared]) || len(want) < limit && wantErr == nil && (!errors.Is(err, io.EOF) || len(got) != len(want)) {
			t.Fatalf("got %d bytes and %v, want %d and %v", len(got), err, len(want), wantErr)
		}
		if _, corrupt := errors.AsType[flate.CorruptInputError](wantErr); corrupt && (errors.Is(err, io.EOF) || len(got) > len(want)) {
			t.Fatalf("got %d bytes and %v, want %d and %v", len(got), err, len(want), wantErr)
		}
	})
}
