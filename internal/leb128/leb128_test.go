package leb128

import (
	"math"
	"strings"
	"testing"
)

func TestDecode(t *testing.T) {
	for _, c := range []struct {
		data     string
		unsigned uint64
		signed   int64
		size     int
	}{
		{"\x02\xff", 2, 2, 1},
		{"\x7e", 126, -2, 1},
		{"\x80\x7f", 16256, -128, 2},
		{"\x85" + strings.Repeat("\x80", 18) + "\x00", 5, 5, 20},
		{strings.Repeat("\x80", 9) + "\x7f", 1 << 63, math.MinInt64, 10},
		{"", 0, 0, 0},
		{"\x81", 0, 0, 0},
		{strings.Repeat("\x81", 20) + "\x00", 0, 0, 0},
	} {
		if value, size := Unsigned([]byte(c.data)); value != c.unsigned || size != c.size {
			t.Errorf("Unsigned(%q) = %d, %d", c.data, value, size)
		}
		if value, size := Signed([]byte(c.data)); value != c.signed || size != c.size {
			t.Errorf("Signed(%q) = %d, %d", c.data, value, size)
		}
	}
}
