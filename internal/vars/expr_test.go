package vars

import (
	"bytes"
	"debug/elf"
	"encoding/hex"
	"errors"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/core"
	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/debuginfo"
	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// crashOfKinds returns the optimised kinds.c and its core.
func crashOfKinds(t testing.TB) (string, *core.File) {
	t.Helper()
	exe := testprog.Compile(t, testprog.Need(t, "gcc"), "vars/kinds.c", "-g", "-O2")
	file, err := core.Open(coretest.Crash(t, exe), core.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return exe, file
}

// innermost walks the stack of a core, and returns the scope of its innermost frame.
func innermost(t testing.TB, exe string, file *core.File) (*Thread, *scope) {
	t.Helper()
	modules := symbols.NewCache(symbols.Options{Exe: exe})
	t.Cleanup(func() { _ = modules.Close() })
	space := modules.NewSpace(symbols.Target{Arch: file.Arch, Memory: file, Entry: file.Entry}, file.Map)
	walker, crashed := unwind.NewCache().NewWalker(space, unwind.Options{}), &file.Threads[0]
	walker.Start(&crashed.Regs, file)
	reader := &Reader{Space: space, Memory: file, Args: true, Locals: true}
	thread := reader.Thread(walker, file, crashed.Vectors)
	return thread, thread.scopeOf(thread.frames[frameKey{crashed.Regs.PC(), crashed.Regs.SP()}])
}

// Each is an expression in hex, with its first four bytes or why it has none.
var expressions = []struct {
	code, want string
	missing    error
}{
	{"", "", errOptimisedOut},
	{"37 35 1c 9f", "02000000", nil},                     // 7 - 5
	{"09f9 32 1b 9f", "fdffffff", nil},                   // -7 / 2
	{"09f8 31 26 9f", "fcffffff", nil},                   // -8 >> 1, with its sign
	{"09ff 31 2d 9f", "01000000", nil},                   // -1 < 1
	{"31 32 33 17 13 13 9f", "03000000", nil},            // rot puts the top in third place
	{"31 280100 96 35 9f", "05000000", nil},              // a branch that is taken
	{"9e02aabb 9302 37 9f 9302", "aabb0700", nil},        // two pieces
	{"9302 37 9f 9302", "", errOptimisedOut},             // the first piece is empty
	{"37 9f 9302", "", errOptimisedOut},                  // the second is not there at all
	{"37 30 1b 9f", "", errOptimisedOut},                 // 7 / 0
	{"a30150 9f", "", errOptimisedOut},                   // the caller does not say what was in rax
	{"40", "", errUnreadable},                            // at address 16
	{"38 9b", "", errThreadLocal},                        //
	{"22", "", errDamaged},                               // nothing to add
	{"10 80", "", errDamaged},                            // a number that does not end
	{"2ffdff", "", errLimit},                             // a loop
	{"2f0040", "", errDamaged},                           // a jump out of the expression
	{"ff", "", errUnsupported},                           //
	{"030000000000000000", "", errOptimisedOut},          // the linker dropped it
	{"9e ffffffffffffffffff01 00000000", "", errDamaged}, // a value that is longer than the expression
}

func decode(t testing.TB, text string) []byte {
	t.Helper()
	code, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return code
}

func TestExpressions(t *testing.T) {
	exe, file := crashOfKinds(t)
	_, s := innermost(t, exe, file)
	for _, e := range expressions {
		s.steps = maxSteps
		data, err := s.locate(decode(t, e.code)).read(s.memory, 0, 4)
		if hex.EncodeToString(data) != e.want || !errors.Is(err, e.missing) {
			t.Errorf("%s gives %x, %v; want %s, %v", e.code, data, err, e.want, e.missing)
		}
	}
}

func FuzzExpression(f *testing.F) {
	for _, e := range expressions {
		f.Add(decode(f, e.code))
	}
	exe, file := crashOfKinds(f)
	_, s := innermost(f, exe, file)
	f.Fuzz(func(t *testing.T, code []byte) {
		s.steps = maxSteps
		if data, err := s.locate(code).read(s.memory, 0, 8); (len(data) == 8) != (err == nil) {
			t.Fatalf("%d bytes, with error %v", len(data), err)
		}
	})
}

// FuzzEntries reads every variable of one frame, by DWARF in which each three bytes of a script change one.
func FuzzEntries(f *testing.F) {
	exe, file := crashOfKinds(f)
	thread, top := innermost(f, exe, file)
	var frames []*frame
	for at := top.frame; at != nil && at.Image == top.frame.Image; at = at.caller {
		frames = append(frames, at)
		f.Add(uint8(len(frames)-1), []byte{byte(37 * len(frames)), byte(len(frames)), 0})
	}
	whole := testprog.ReadFile(f, exe)
	headers, err := elf.NewFile(bytes.NewReader(whole))
	if err != nil || len(frames) < 3 {
		f.Fatalf("%d frames; %v", len(frames), err)
	}
	start, end := headers.Section(".debug_info").Offset, headers.Section(".symtab").Offset
	damaged := slices.Clone(whole)
	f.Fuzz(func(t *testing.T, which uint8, script []byte) {
		copy(damaged, whole)
		for ; len(script) >= 3; script = script[3:] {
			damaged[start+littleEndian(script[:2])%(end-start)] = script[2]
		}
		view, _ := elfview.Parse(damaged)
		data := debuginfo.New(debuginfo.Source{
			File: view, Warn: func(string) {}, Supplement: func() *elfview.File { return nil },
			Packages: func(func(*elfview.File) bool) {},
			Objects:  func(string, string) iter.Seq[*elfview.File] { return func(func(*elfview.File) bool) {} },
		})
		reader, from := thread.reader, frames[int(which)%len(frames):]
		reader.reset()
		for _, at := range from {
			vaddr := at.Address() - at.Image.Bias
			reader.sites[siteKey{at.Image.Module, vaddr}] = reader.newSite(data, vaddr)
		}
		thread.steps = maxThreadSteps
		s := thread.scopeOf(from[0])
		for _, l := range s.levels {
			var call stack.Frame
			thread.fill(s, &call, l)
			for _, v := range variables(call) {
				if (v.Value == "") == (v.Missing == "") || len(v.Value) > 16*maxText {
					t.Fatalf("%+v", v)
				}
			}
		}
	})
}
