package report

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/report/profiletest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// field encodes a length-delimited field of a protocol buffer.
func field(number byte, body string) string {
	return string(binary.AppendUvarint([]byte{number<<3 | 2}, uint64(len(body)))) + body
}

func refused(t *testing.T, mebibytes uint64, want string, input io.Reader) {
	t.Helper()
	testprog.Capped(t, mebibytes, func() {
		t.Helper()
		if _, err := ReadProfile(input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	})
}

func TestTooManyBytesAreRefused(t *testing.T) {
	const want = "more than 512 MiB"
	refused(t, 8, want, strings.NewReader(strings.Repeat(zipped(strings.Repeat("0123456789abcdef", 1<<16)), 513)))
	sparse, err := os.Create(t.TempDir() + "/large")
	if err != nil || sparse.Truncate(maxInput+1) != nil {
		t.Fatal(err)
	}
	defer sparse.Close()
	refused(t, 1, want, sparse)
	refused(t, 530, want, endless{})
}

// endless leaves its buffer untouched, so that the test's memory is never faulted in.
type endless struct{}

func (endless) Read(data []byte) (int, error) { return len(data), nil }

func TestTooMuchPprofIsRefused(t *testing.T) {
	testprog.Slow(t)
	const sample, location, function, text, comment, waits = 2, 4, 5, 6, 13, "\xda\x3e"
	header := field(text, "") + field(1, "\x08\x00")
	inlined := func(calls int) string { return field(location, "\x08\x01"+strings.Repeat(field(4, "\x08\x01"), calls)) }
	deep := func(frames int) string { return field(sample, field(1, strings.Repeat("\x01", frames))+"\x10\x01") }
	comments := field(comment, strings.Repeat("\x00", 1<<21))
	long := field(text, strings.Repeat("x", 1<<20))
	inLongFile := long + field(function, "\x08\x01\x20\x01") + inlined(1)
	if _, err := ReadProfile(strings.NewReader(header + inLongFile + deep(5000))); err != nil {
		t.Errorf("a path counts once for a process, and yet: %v", err)
	}
	var processes strings.Builder
	processes.WriteString(field(text, "process"))
	for i := range uint64(5000) {
		label := binary.AppendUvarint([]byte("\x08\x02\x10"), 3+i)
		processes.WriteString(field(text, fmt.Sprint(i)) + field(sample, "\x08\x01\x10\x01"+field(3, string(label))))
	}
	for _, c := range []struct {
		want, body string
		mebibytes  uint64
	}{
		{"4194304 records", strings.Repeat(field(sample, ""), 1<<22), 20},
		{"4194304 records", comments + waits + field(0, comments)[1:], 12},
		{"4194304 frames in one stack", deep(1<<22 + 1), 12},
		{"33554432 frames", strings.Repeat(deep(1<<22), 8), 72},
		{"4194304 lines", strings.Repeat(field(location, strings.Repeat(field(4, ""), 4096)), 1025), 24},
		{"4096 inlined calls", inlined(4097), 1},
		{"4096 MiB of names", long + field(function, "\x08\x01\x10\x01") + inlined(1) + deep(5000), 8},
		{"4096 MiB of names", inLongFile + processes.String(), 8},
	} {
		refused(t, c.mebibytes, "it has more than "+c.want, strings.NewReader(header+c.body))
	}
}

func TestTooMuchFoldedIsRefused(t *testing.T) {
	testprog.Slow(t)
	refused(t, 32, "line 1: a stack of more than", strings.NewReader(strings.Repeat("a;", 1<<22)+"a 1\n"))
	refused(t, 64, "more than 4194304 lines", strings.NewReader(strings.Repeat("a 1\n", 1<<22+1)))
	refused(t, 112, "33554432 frames", strings.NewReader(strings.Repeat(strings.Repeat(";", 1<<22-1)+" 1\n", 9)[1<<21:]))
	names := []byte("#") // which does not make it a comment
	for i := range int64(1<<20 + 1) {
		names = append(strconv.AppendInt(names, i, 36), ';')
	}
	refused(t, 200, "different names", bytes.NewReader(append(names, " 1\n"...)))
}

func TestFoldedTextIsNotKeptInMemory(t *testing.T) {
	p := profiletest.Shop()
	long := &stack.Location{Frames: []stack.Frame{{Function: strings.Repeat("x", 1<<20)}}}
	p.Samples[0].Stack = slices.Repeat([]*stack.Location{long}, 100)
	testprog.Capped(t, 4, func() {
		if err := WriteProfile(io.Discard, p, Options{Format: Folded}); err != nil {
			t.Error(err)
		}
	})
}
