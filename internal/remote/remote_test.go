package remote

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

func TestEveryReaderTellsZeroFromFailure(t *testing.T) {
	data := make([]byte, 2*LineSize)
	binary.LittleEndian.PutUint64(data[8:], LineSize-4)
	binary.LittleEndian.PutUint64(data[LineSize-4:], 0x1122334455)
	copy(data[len(data)-3:], "end")
	memory := bytes.NewReader(data)
	var snapshot vmem.Snapshot
	snapshot.Reset(1 << 16)
	copier, captured := NewCopier(memory, regs.AMD64), NewCaptured(New(memory, regs.AMD64))
	copier.Into, captured.Frozen = &snapshot, &snapshot
	for name, r := range map[string]Reader{
		"direct": New(memory, regs.AMD64), "cache": NewCache(memory, regs.AMD64).Reader, "copier": copier.Reader, "captured": captured.Reader,
	} {
		if value, ok := r.Word(16); value != 0 || !ok {
			t.Errorf("%s: a zero is %d, %v", name, value, ok)
		}
		if value, ok := r.Follow(0, 8, 0); value != 0x1122334455 || !ok {
			t.Errorf("%s: a word across two lines is %#x, %v", name, value, ok)
		}
		if text, ok := r.CString(LineSize-4, 3); text != "UD3…" || !ok {
			t.Errorf("%s: a long text is %q, %v", name, text, ok)
		}
		_, null := r.Follow(0, 16)
		_, pastEnd := r.Word(uint64(len(data)) - 4)
		_, unended := r.CString(uint64(len(data))-3, 100)
		_, wrapped := r.Bytes(1<<64-4, 8)
		if null || pastEnd || unended || wrapped {
			t.Errorf("%s: these should fail: %v", name, []bool{null, pastEnd, unended, wrapped})
		}
	}
}

func TestAHugeSizeIsNotAllocated(t *testing.T) {
	testprog.Capped(t, 4, func() {
		if _, ok := New(bytes.NewReader(make([]byte, 64)), regs.AMD64).Bytes(0, MaxRead); ok {
			t.Error("it was read")
		}
	})
}

func TestWhichMomentIsRead(t *testing.T) {
	data := make([]byte, 8192)
	memory := bytes.NewReader(data)
	var snapshot vmem.Snapshot
	cache, copier, captured := NewCache(memory, regs.AMD64), NewCopier(memory, regs.AMD64), NewCaptured(New(memory, regs.AMD64))
	copier.Into, captured.Frozen = &snapshot, &snapshot
	if allocations := testing.AllocsPerRun(5, func() { snapshot.Reset(4096); copier.Word(8) }); allocations != 0 {
		t.Errorf("copying allocates %v times", allocations)
	}
	cache.Word(8)
	data[8], data[4096] = 1, 1
	if value, _ := captured.Word(8); value != 0 || captured.Late {
		t.Errorf("the copy has %d; late: %v", value, captured.Late)
	}
	if value, _ := captured.Word(4096); value != 1 || !captured.Late {
		t.Errorf("beyond the copy is %d; late: %v", value, captured.Late)
	}
	before, _ := cache.Word(8)
	cache.Expire()
	if after, _ := cache.Word(8); before != 0 || after != 1 {
		t.Errorf("the cache has %d, and then %d", before, after)
	}
}
