package remote

import (
	"bytes"
	"testing"

	"github.com/fpstack/fpstack/regs"
)

func TestPagesKeepWhatTheyRead(t *testing.T) {
	memory := make([]byte, 2*pageSize+4)
	copy(memory[pageSize-2:], "span")
	p := NewPages(bytes.NewReader(memory), regs.AMD64)
	read := func() string { return string(p.Prefix(pageSize-2, 4)) }
	if _, ok := p.Word(2 * pageSize); ok || read() != "span" || !p.Unchanged() {
		t.Errorf("read %q, and past the end: %v", read(), ok)
	}
	copy(memory[pageSize-2:], "SPAN")
	if read() != "span" || p.Unchanged() {
		t.Errorf("after a change, read %q", read())
	}
	p.Forget(pageSize + 1)
	if read() != "spAN" {
		t.Errorf("with one page forgotten, read %q", read())
	}
}

func TestViewOfACacheDoesNotAllocate(t *testing.T) {
	memory := bytes.Repeat([]byte("0123456789"), 200)
	c := NewCache(bytes.NewReader(memory), regs.AMD64)
	allocations := testing.AllocsPerRun(10, func() {
		if view, ok := c.View(LineSize-3, 700); !ok || !bytes.Equal(view.Data, memory[LineSize-3:][:700]) {
			t.Error("the view is wrong")
		}
	})
	if _, ok := c.View(1990, 11); ok || allocations != 0 {
		t.Errorf("%v allocations; viewed past the end: %v", allocations, ok)
	}
}
