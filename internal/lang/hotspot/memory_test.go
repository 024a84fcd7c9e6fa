package hotspot

import (
	"bytes"
	"encoding/binary"
	"os"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
)

// madeUp returns a VM whose code cache is the first 256 bytes of memory. Its literals are the test's own.
func madeUp(t testing.TB) func(data []byte) *runtime {
	p := langtest.Describe(t, os.Getpid())
	return func(data []byte) *runtime {
		p := p
		p.Memory = bytes.NewReader(data)
		return &runtime{memory: memory{Process: &p, image: p.Space.Main()}, vm: &vm{
			heaps: []codeHeap{{end: 256, segments: 128, shift: 5}}, blobName: 56, compileID: 8,
			pool: 8, holder: 16, className: 24, poolHeader: 32, nameIndex: 48, signatureIndex: 50, symbolBody: 2,
		}}
	}
}

// methodCalled returns memory with a Method at zero, which is also its ConstMethod, its pool and its class.
func methodCalled(name string) []byte {
	data := make([]byte, 256)
	data[50] = 1
	for i, text := range []string{"a/B", name, "()V"} {
		binary.LittleEndian.PutUint64(data[24+8*i:], uint64(len(data)))
		data = append(binary.LittleEndian.AppendUint16(data, uint16(len(text))), text...)
	}
	return data
}

func TestLimits(t *testing.T) {
	over := madeUp(t)
	testprog.Capped(t, 2, func() {
		site := over(methodCalled(strings.Repeat("m", 60_000))).method(0)
		if want := ("void a.B." + strings.Repeat("m", maxName))[:maxName] + "…"; site == nil || site.Calls[0].Function != want {
			t.Errorf("the site is %+v", site)
		}
		r := over(make([]byte, word*(maxRows+1)))
		r.rows(0, word, func(func(uint64) uint64) bool { return true })
		if r.err == nil || !strings.Contains(r.err.Error(), "more than 16384 rows") {
			t.Error(r.err)
		}
	})
}

func FuzzMemory(f *testing.F) {
	over := madeUp(f)
	f.Add(methodCalled("m"), uint64(0), uint64(16))
	f.Fuzz(func(t *testing.T, data []byte, addr, stride uint64) {
		r := over(data)
		r.vm.heaps = append(r.vm.heaps, r.readHeaps(func(names ...string) uint64 { return uint64(len(names[0])) })...)
		for _, site := range []*lang.Site{r.method(addr), r.compiled(addr)} {
			if site != nil && len(site.Calls[0].Function) > maxName+len("…") {
				t.Errorf("a name has %d bytes", len(site.Calls[0].Function))
			}
		}
		r.err = nil
		r.rows(addr, stride, func(column func(uint64) uint64) bool { return len(r.literal(column(column(0)))) == 0 })
	})
}
