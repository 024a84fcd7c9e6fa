package procfs

import (
	"slices"
	"testing"
)

func TestAChildThatOneReadOmitsIsListed(t *testing.T) {
	reads := []string{"10 12 ", "11 12 ", "11 12 "} // 10 was reaped as the kernel moved on from it
	children := appendChildren(nil, func() (text []byte) {
		text, reads = []byte(reads[0]), reads[1:]
		return text
	})
	if !slices.Contains(children, 11) || len(reads) != 0 {
		t.Errorf("%v, with %q unread", children, reads)
	}
}
