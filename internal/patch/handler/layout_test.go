package handler

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/regs"
)

func TestTheStructsAreTheHandlers(t *testing.T) {
	for _, arch := range []*regs.Arch{regs.AMD64, regs.I386, regs.ARM64} {
		for name, size := range map[string]uintptr{
			"test": unsafe.Sizeof(Test{}), "read": unsafe.Sizeof(Read{}), "site": unsafe.Sizeof(siteHeader{}), "event": unsafe.Sizeof(eventHeader{}),
			"slot": unsafe.Sizeof(slot{}), "request": unsafe.Sizeof(request{}), "buffer": unsafe.Sizeof(shared{}),
		} {
			if want := codeFor(arch).labels["size_"+name]; uint64(size) != want || size > ringsAt {
				t.Errorf("%s has %d bytes here, and %d in %s's handler", name, size, want, arch.Name)
			}
		}
	}
}

func TestABufferThatIsWrittenOverIsEmptied(t *testing.T) {
	fd, err := unix.MemfdCreate("test", unix.MFD_ALLOW_SEALING)
	if err != nil {
		t.Fatal(err)
	}
	file := os.NewFile(uintptr(fd), "test")
	defer file.Close()
	b, err := (&Owner{Wake: func() {}}).Open(regs.AMD64, file)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	s := b.NewSlot(nil, 1)
	for _, fill := range []byte{0xff, 0x01, 0xb8} {
		for i := range s.ring {
			s.ring[i] = fill
		}
		for _, ahead := range []uint64{3, 1000, largeRing, 1 << 63} {
			s.shared.head, b.sequence = s.tail+ahead, ^uint64(0)
			before := b.Damaged
			b.Drain(func(e *Event) { t.Errorf("an event: %+v", e) })
			if s.tail != s.shared.head || b.Damaged != before+1 {
				t.Errorf("with %#x and %d bytes, the ring is at %d of %d", fill, ahead, s.tail, s.shared.head)
			}
		}
	}
}
