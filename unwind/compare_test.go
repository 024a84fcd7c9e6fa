package unwind

import (
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/symbols"
)

var (
	compareFiles  = flag.String("files", "", "ELF files, joined by commas, on which to compare instruction analysis with CFI")
	compareStride = flag.Int("stride", 40, "compare one function in so many")
)

// openModule reads an ELF file of any architecture.
func openModule(t testing.TB, path string) *module {
	t.Helper()
	file, err := symbols.NewCache(symbols.Options{}).Open(path, "")
	if err != nil {
		t.Fatal(err)
	}
	m := NewCache().module(file, file.Arch())
	m.findFDE(0)
	return m
}

// library returns the path of a library that a compiler links with.
func library(t testing.TB, compiler, name string) string {
	t.Helper()
	return strings.TrimSpace(testprog.Must(t, exec.Command(testprog.Need(t, compiler), "-print-file-name="+name)))
}

// fdes yields a module's FDEs in order.
func (m *module) fdes(yield func(cfi.FDE) bool) {
	for addr, end, _ := m.Text(); addr < end; {
		fde, ok := m.ehFrame.Find(addr)
		if !ok {
			_, next := m.ehFrame.Gap(addr)
			addr = max(next, addr+1)
		} else if addr = fde.End; !yield(fde) {
			return
		}
	}
}

// strippedCode hides all that is known of where functions are.
type strippedCode struct{ *moduleCode }

func (c strippedCode) Function(uint64) (f flow.Extent) {
	f.Start, f.End = c.Span()
	return f
}

// The compiler's own CFI is a second oracle for instruction analysis. Unlike single-stepping,
// it reaches every instruction of a large library, and needs no machine that can run it.
func TestAnalysisAgreesWithCFI(t *testing.T) {
	testprog.Slow(t)
	paths := strings.Split(*compareFiles, ",")
	if *compareFiles == "" {
		paths = []string{library(t, "g++", "libstdc++.so.6"), library(t, "aarch64-linux-gnu-gcc", "libc.so.6")}
	}
	for _, path := range paths {
		m := openModule(t, path)
		model := abiOf(m.arch).model
		for _, mode := range []struct {
			name  string
			code  flow.Code
			least float64
		}{{"with bounds", &moduleCode{module: m}, 0.99}, {"stripped", strippedCode{&moduleCode{module: m}}, 0.85}} {
			c := comparison{T: t, module: m, model: model, analyser: flow.NewAnalyser(model, mode.code)}
			if _, stripped := mode.code.(strippedCode); stripped {
				c.bounded = flow.NewAnalyser(model, &moduleCode{module: m})
			}
			n := 0
			for fde := range m.fdes {
				if n++; n%*compareStride == 0 {
					c.function(fde)
				}
			}
			t.Logf("%s, %s: %d places, %d refused, %d wrong, %d with a wrong register", path, mode.name, c.places, c.refused, c.wrong, c.wrongRegister)
			if c.places == 0 || c.wrong > 0 || float64(c.places-c.refused) < mode.least*float64(c.places) {
				t.Fail()
			}
		}
	}
}

type comparison struct {
	*testing.T
	*module
	model                                 *flow.Model
	analyser                              *flow.Analyser
	bounded                               *flow.Analyser // nil if analyser itself knows the bounds
	places, refused, wrong, wrongRegister int
}

func (c *comparison) function(fde cfi.FDE) {
	said := map[string]bool{}
	for addr := fde.Start; addr < fde.End; {
		inst, ok := c.model.Decode(c.Bytes(addr), addr)
		truth, err := fde.Row(addr)
		if !ok || err != nil || truth.Signal || truth.Regs[truth.Return].Kind == cfi.Undefined {
			return
		}
		next := addr + uint64(inst.Len)
		places := []framePC{{addr, true}}
		switch inst.Control {
		case flow.Padding, flow.Trap: // may never run
			places = nil
		case flow.Call:
			places = append(places, framePC{next, false})
		}
		for _, at := range places {
			c.places++
			if kind, detail := c.judge(at, &truth); kind != "" && !said[kind] && (kind != "refused" || *compareFiles != "") {
				said[kind] = true
				c.Logf("%s at %#x (exact: %v) in %#x..%#x %s", kind, at.pc, at.exact, fde.Start, fde.End, detail)
			}
		}
		addr = next
	}
}

func (c *comparison) judge(at framePC, truth *cfi.Row) (kind, detail string) {
	row, ok := c.analyser.Row(at.pc, at.exact)
	if !ok {
		c.refused++
		return "refused", ""
	}
	// Rules that count from different registers cannot be compared, unless one says that there is no frame.
	got, want, empty := row.CFA, truth.CFA, emptyFrame(c.arch).CFA
	// Where the CFI counts from the frame pointer, the frame's size is checked against the analysis that knows the entry.
	if c.bounded != nil && got.Base != want.Base {
		if sure, ok := c.bounded.Row(at.pc, at.exact); ok && sure.CFA.Base == got.Base {
			want = sure.CFA
		}
	}
	if want.Kind == cfi.Value && got.Kind == cfi.Value && (got.Base == want.Base && got.Offset != want.Offset ||
		want.Base == c.arch.FP && got.Base == empty.Base && got.Offset == empty.Offset) {
		c.wrong++
		return "wrong", fmt.Sprintf("CFA %v, want %v", got, want)
	}
	for reg := range row.Regs {
		got, want := row.Regs[reg], truth.Regs[reg]
		if got.Kind == cfi.Stored && want.Kind == cfi.Stored && got.Base == want.Base && got.Offset != want.Offset {
			c.wrongRegister++
			return "wrong register", fmt.Sprintf("%d: %v, want %v", reg, got, want)
		}
	}
	return "", ""
}
