package engine

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/internal/testprog"
)

func TestTooManyBreakpointsAreRefused(t *testing.T) {
	self := langtest.Describe(t, os.Getpid())
	s := &space{isa: isa.For(self.Arch), images: imagesOf(self.Space), sites: map[uint64]*site{}}
	for addr := range uint64(mostSites) {
		s.sites[addr] = nil
	}
	testprog.Capped(t, 1, func() {
		_, err := new(engine).siteAt(s, uint64(reflect.ValueOf(imagesOf).Pointer()), false)
		if err == nil || !strings.Contains(err.Error(), "more than 100000 places") {
			t.Error(err)
		}
	})
}
