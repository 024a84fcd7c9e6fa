package symbols

import (
	"debug/elf"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

var (
	full      = flag.Bool("full", false, "compare 10,000 addresses of larger programs with llvm-symbolizer, and of python3-dbg")
	alsoFiles = flag.String("files", "", "more files to compare with llvm-symbolizer, separated by commas")
)

// An llvmFrame is one of llvm-symbolizer's, with its name still mangled.
type llvmFrame struct {
	FunctionName, FileName string
	Line                   int
}

// randomCode picks addresses in .text, the same ones in every run.
func randomCode(t testing.TB, file string, count int) []uint64 {
	f, err := elf.Open(file)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	text, random := f.Section(".text"), rand.New(rand.NewPCG(1, 2))
	vaddrs := make([]uint64, count)
	for i := range vaddrs {
		vaddrs[i] = text.Addr + random.Uint64N(text.Size)
	}
	return vaddrs
}

func askLLVM(t *testing.T, file, names string, vaddrs []uint64) [][]llvmFrame {
	var input strings.Builder
	for _, vaddr := range vaddrs {
		fmt.Fprintf(&input, "%#x\n", vaddr)
	}
	cmd := exec.Command(testprog.Need(t, "llvm-symbolizer-19"),
		"--obj="+file, "--output-style=JSON", "--no-demangle", "--no-debuginfod", "--functions="+names)
	cmd.Stdin = strings.NewReader(input.String())
	answers := json.NewDecoder(strings.NewReader(testprog.Must(t, cmd)))
	frames := make([][]llvmFrame, len(vaddrs))
	for i := range frames {
		var answer struct{ Symbol []llvmFrame }
		if err := answers.Decode(&answer); err != nil {
			t.Fatal(err)
		}
		frames[i] = answer.Symbol
	}
	return frames
}

// An oracle compares our names with llvm-symbolizer's. It reads the symbols with debug/elf.
type oracle struct {
	symbols map[string][]elf.Symbol // by full name, with no clone suffix
	raw     map[string][]elf.Symbol // by raw name, with no version
}

func newOracle(t *testing.T, files ...string) *oracle {
	o := &oracle{map[string][]elf.Symbol{}, map[string][]elf.Symbol{}}
	for _, file := range files {
		f, err := elf.Open(file)
		if err != nil {
			t.Fatal(err)
		}
		static, _ := f.Symbols()
		dynamic, _ := f.DynamicSymbols()
		for _, s := range append(static, dynamic...) {
			name, _, _ := strings.Cut(s.Name, "@")
			o.symbols[plain(name)] = append(o.symbols[plain(name)], s)
			o.raw[name] = append(o.raw[name], s)
		}
		_ = f.Close()
	}
	return o
}

func plain(raw string) string {
	name, _ := Demangle(withoutClone(raw))
	return name
}

func holds(symbols []elf.Symbol, vaddr uint64) bool {
	return slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return vaddr-s.Value < s.Size })
}

// areAliases reports whether two names are symbols of one whole function.
func (o *oracle) areAliases(a, b string) bool {
	return slices.ContainsFunc(o.raw[a], func(x elf.Symbol) bool {
		return slices.ContainsFunc(o.raw[b], func(y elf.Symbol) bool { return x.Value == y.Value && x.Size == y.Size && x.Size > 0 })
	})
}

const (
	same     = "same"
	alias    = "alias"    // another symbol for the same code
	borrowed = "borrowed" // llvm-symbolizer gives the name of a symbol that does not reach the address
	differs  = "differs"
)

// compare takes llvm-symbolizer's frames twice: with linkage names, and with the names in the source.
func (o *oracle) compare(vaddr uint64, ours []Call, linkage, source []llvmFrame) string {
	if len(ours) == 0 {
		ours = []Call{{}}
	}
	if len(ours) != len(linkage) {
		return differs
	}
	verdict := same
	for i, call := range ours {
		theirs, physical := linkage[i], i == len(ours)-1
		if call.Line != theirs.Line || (call.Line != 0 && !sameFile(call.File, theirs.FileName)) {
			return differs
		}
		whole, _ := Demangle(theirs.FunctionName)
		bare := source[i].FunctionName
		switch {
		case call.Function == whole, call.Function == plain(theirs.FunctionName):
		case bare != "" && !isMangled(theirs.FunctionName) && (call.Function == bare || strings.HasSuffix(call.Function, "::"+bare)):
		case physical && holds(o.symbols[call.Function], vaddr), o.areAliases(call.Function, bare), o.areAliases(call.Function, theirs.FunctionName):
			verdict = alias
		case physical && call.Function == "" && !holds(o.raw[theirs.FunctionName], vaddr):
			verdict = borrowed
		default:
			return differs
		}
	}
	return verdict
}

// agree compares our names for a file with llvm-symbolizer's.
func agree(t *testing.T, file string) {
	t.Helper()
	count := 500
	if *full {
		count = 10_000
	}
	m, vaddrs := open(t, file, Options{}), randomCode(t, file, count)
	named := m.Name(vaddrs)
	linkage, source := askLLVM(t, file, "linkage", vaddrs), askLLVM(t, file, "short", vaddrs)
	tables := []string{file}
	if m.debug.file != nil {
		tables = append(tables, m.debug.at.path)
	}
	o, counts := newOracle(t, tables...), map[string]int{}
	for i, vaddr := range vaddrs {
		verdict := o.compare(vaddr, named[i], linkage[i], source[i])
		if counts[verdict]++; verdict == differs && counts[verdict] <= 10 {
			t.Logf("%#x:\n ours %v\n llvm %v", vaddr, named[i], linkage[i])
		}
		if len(named[i]) > 0 && named[i][0].Line > 0 {
			counts["with a line"]++
		}
		if len(named[i]) > 1 {
			counts["inlined"]++
		}
	}
	t.Log(counts)
	if counts[differs]*1000 > len(vaddrs) || counts["with a line"] < len(vaddrs)/2 || counts["inlined"] == 0 {
		t.Errorf("of %d addresses: %v", len(vaddrs), counts)
	}
	if warnings := m.Warnings(); len(warnings) > 0 {
		t.Errorf("warnings: %q", warnings)
	}
}

// libc returns the path of the C library, whose debug file is installed.
func libc(t testing.TB) string {
	file := strings.TrimSpace(tool(t, "", "cc", "-print-file-name=libc.so.6"))
	if open(t, file, Options{}).Hint() != "" {
		testprog.Missing(t, "libc6-dbg is not installed")
	}
	return file
}

func TestAgreesWithLLVMOnInstalledFiles(t *testing.T) {
	testprog.Slow(t)
	files := append([]string{libc(t)}, strings.FieldsFunc(*alsoFiles, func(c rune) bool { return c == ',' })...)
	for _, file := range files {
		t.Run(path.Base(file), func(t *testing.T) { agree(t, file) })
	}
	if *full {
		t.Run("python3-dbg", func(t *testing.T) { agree(t, testprog.Need(t, "python3-dbg")) })
	}
}

// sameFile allows for llvm-symbolizer putting a relative directory of compilation in front twice.
func sameFile(ours, theirs string) bool {
	theirs = path.Clean(theirs)
	return ours == theirs || (!path.IsAbs(ours) && strings.HasSuffix(theirs, "/"+ours))
}
