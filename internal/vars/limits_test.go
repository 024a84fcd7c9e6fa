package vars

import (
	"bytes"
	"debug/dwarf"
	"fmt"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/debuginfo"
	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/elfview/elftest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
)

// The kinds of entry that madeUp takes, and what follows each.
const (
	aBlock        = 3 + iota // the offset of its sibling, then children
	anArg                    // a name
	aLocal                   // a name
	aTypedef                 // the offset of a type
	aLocated                 // an expression, after its length
	anEnumeration            // a size, then children
	anEnumerator             // a name and a value
	someCode      = uint64(0x1000)
	firstChild    = uint32(11 + 10 + 10) // its offset in the unit
)

// madeUp returns a function with these children.
func madeUp(t *testing.T, children ...any) *entry {
	const withCode = "\x01\x11\x01\x12\x0b\x00\x00"
	abbrevs := elftest.Bytes(1, int(dwarf.TagCompileUnit), withCode, 2, int(dwarf.TagSubprogram), withCode,
		aBlock, int(dwarf.TagLexDwarfBlock), "\x01\x01\x13\x00\x00", anArg, int(dwarf.TagFormalParameter), "\x00\x03\x08\x00\x00",
		aLocal, int(dwarf.TagVariable), "\x00\x03\x08\x00\x00", aTypedef, int(dwarf.TagTypedef), "\x00\x49\x13\x00\x00",
		aLocated, int(dwarf.TagVariable), "\x00\x02\x18\x00\x00", anEnumeration, int(dwarf.TagEnumerationType), "\x01\x0b\x0b\x00\x00",
		anEnumerator, int(dwarf.TagEnumerator), "\x00\x03\x08\x1c\x0b\x00\x00")
	info := elftest.Sized(uint16(4), uint32(0), 8, 1, someCode, 1, 2, someCode, 1, elftest.Bytes(children...), 0, 0)
	file, err := elfview.Parse(elftest.Build(elftest.Section{Name: ".debug_abbrev", Data: abbrevs}, elftest.Section{Name: ".debug_info", Data: info}))
	if err != nil {
		t.Fatal(err)
	}
	return pool{}.entry(debuginfo.New(debuginfo.Source{File: file, Warn: func(text string) { t.Error(text) }}).FunctionAt(someCode))
}

func TestTooManyVariables(t *testing.T) {
	var children []any
	for i := range maxChildren/2 + 1 {
		name := fmt.Sprintf("v%d\x00", i)
		children = append(children, anArg, name, aLocal, name)
	}
	function, l := madeUp(t, anArg, strings.Repeat("x", 5000), 0, elftest.Bytes(children...)), &level{}
	testprog.Capped(t, 64, func() { l.collect(function, someCode, 0) })
	if len(function.children()) != maxChildren || len(l.args) != maxVariables || len(l.locals) != maxVariables || len(l.args[0].name()) != 1024+len("...") {
		t.Errorf("%d children, %d arguments and %d locals", len(function.children()), len(l.args), len(l.locals))
	}
}

// Each block's second child is also its sibling, so the ways to the last one double with each.
func TestEntriesWithManyParents(t *testing.T) {
	const blocks, blockSize = 100, 8
	var children []any
	for i := range uint32(blocks) {
		children = append(children, aBlock, firstChild+(i+1)*blockSize, aLocal, "v\x00")
	}
	function, l := madeUp(t, append(children, anArg, "last\x00")...), &level{}
	testprog.Capped(t, 1, func() { l.collect(function, someCode, 0); function.callSites() })
	if len(l.args) != 1 {
		t.Errorf("the argument is found %d times", len(l.args))
	}
}

func TestTypeThatIsItself(t *testing.T) {
	if e := madeUp(t, aTypedef, firstChild).children()[0]; e.follow(dwarf.AttrType) != e || e.underlying() != nil {
		t.Errorf("it is %+v", e.underlying())
	}
}

func TestEnumeratorWithNoName(t *testing.T) {
	kind := madeUp(t, anEnumeration, 1, anEnumerator, 0, 7, anEnumerator, "EIGHT\x00", 8, 0).children()[0]
	if seven, eight := enumerator(kind, []byte{7}), enumerator(kind, []byte{8}); seven != "7" || eight != "EIGHT" {
		t.Errorf("they are %q and %q", seven, eight)
	}
}

func TestWorkOfAStackIsBounded(t *testing.T) {
	const loop = "\x03\x2f\xfd\xff"
	l := &level{args: madeUp(t, bytes.Repeat(elftest.Bytes(aLocated, loop), maxVariables)).children()}
	thread := &Thread{reader: &Reader{Args: true}, steps: maxThreadSteps}
	s, call := &scope{site: &site{}, frame: &frame{regs: regs.Set{Arch: regs.AMD64}}}, &stack.Frame{}
	testprog.Capped(t, 4, func() {
		for range 10 {
			thread.fill(s, call, l)
		}
	})
	if len(call.Args) != maxThreadSteps/maxSteps || call.Args[0].Missing != errLimit.Error() {
		t.Errorf("%d arguments, of which the first is %+v", len(call.Args), call.Args[0])
	}
}

func TestTextOfAValueIsBounded(t *testing.T) {
	var parts list
	for parts.add("", func() (string, error) { return strings.Repeat("x", 400), nil }) {
	}
	if text, err := parts.result(); len(text) > maxText+400 || !strings.HasSuffix(text, ", ...}") || err != nil {
		t.Errorf("%d bytes, with error %v", len(text), err)
	}
}

func TestArgumentIsTracedThroughFewCallers(t *testing.T) {
	frames := upToMain(t, testprog.Dump(t, coretest.Crash(t, compile(t, "relay.c", "gcc -O2 -static")), "--args"))
	for callers := 1; callers <= maxCallers+1; callers++ {
		if v := frames[len(frames)-1-callers].Args[0]; (v.Value == fmt.Sprint(callers)) != (callers <= maxCallers) {
			t.Errorf("through %d callers: %+v", callers, v)
		}
	}
}
