package vars

import (
	"debug/elf"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/core"
	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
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

// FuzzEntries overwrites a part of a program's DWARF, and reads every variable.
func FuzzEntries(f *testing.F) {
	exe, file := crashOfKinds(f)
	// Inflating libc's debug file would be most of each run.
	file.Map = slices.DeleteFunc(file.Map, func(m vmem.Mapping) bool { return strings.Contains(m.Path, "libc.so") })
	whole, err := os.ReadFile(exe)
	headers, _ := elf.NewFile(strings.NewReader(string(whole)))
	if err != nil || headers == nil {
		f.Fatal(err)
	}
	info := headers.Section(".debug_info")
	for at := range 16 {
		f.Add(uint16(info.Size*uint64(at)/16), []byte{byte(at)})
	}
	path := filepath.Join(f.TempDir(), "damaged")
	f.Fuzz(func(t *testing.T, at uint16, patch []byte) {
		damaged := append([]byte{}, whole...)
		copy(damaged[info.Offset+uint64(at)%(headers.Section(".symtab").Offset-info.Offset):headers.Section(".symtab").Offset], patch)
		if err := os.WriteFile(path, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		thread, _ := innermost(t, path, file)
		for _, physical := range thread.frames {
			if physical.Image != thread.reader.Space.Main() {
				continue
			}
			s := thread.scopeOf(physical)
			for _, l := range s.levels {
				var call stack.Frame
				thread.fill(s, &call, l)
				for _, v := range variables(call) {
					if (v.Value == "") == (v.Missing == "") || len(v.Value) > 16*maxText {
						t.Fatalf("%+v", v)
					}
				}
			}
		}
	})
}
