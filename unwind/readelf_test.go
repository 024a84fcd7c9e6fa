package unwind

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
)

func TestEveryRowMatchesReadelf(t *testing.T) {
	testprog.Slow(t)
	const noTables = "-fno-asynchronous-unwind-tables"
	for name, path := range map[string]string{
		"libc":         library(t, "g++", "libc.so.6"),
		"arm64 libc":   library(t, "aarch64-linux-gnu-gcc", "libc.so.6"),
		"libstdc++":    library(t, "g++", "libstdc++.so.6"),
		".debug_frame": testprog.C(t, "unwind/steps/work.c", noTables, "-fno-unwind-tables"),
		"no header":    testprog.C(t, "unwind/steps/work.c", "-Wl,--no-eh-frame-hdr"),
	} {
		t.Run(name, func(t *testing.T) { compareWithReadelf(t, path) })
	}
	for path := range strings.FieldsFuncSeq(*compareFiles, func(r rune) bool { return r == ',' }) {
		compareWithReadelf(t, path)
	}
}

// inRegister matches readelf's "r5 (rdi)", which is one column.
var inRegister = regexp.MustCompile(` \(\w+\)`)

func compareWithReadelf(t *testing.T, path string) {
	m := openModule(t, path)
	text := testprog.Must(t, exec.Command(testprog.Need(t, "readelf"), "--debug-dump=frames-interp", "--debug-dump=no-follow-links", path))
	var columns []string
	var end uint64
	rows := 0
	for line := range strings.Lines(inRegister.ReplaceAllString(text, "")) {
		switch fields := strings.Fields(line); {
		case len(fields) < 3:
		case fields[0] == "LOC":
			columns = fields[1:]
		case len(fields) > 3 && (fields[3] == "FDE" || fields[3] == "CIE"):
			_, last, _ := strings.Cut(fields[len(fields)-1], "..")
			end, _ = strconv.ParseUint(last, 16, 64)
			columns = nil
		case len(fields) == 1+len(columns):
			addr, _ := strconv.ParseUint(fields[0], 16, 64)
			if addr >= end {
				continue // the row of a CIE, or one that covers nothing
			}
			rows++
			fde, found := m.findFDE(addr)
			if !found {
				t.Fatalf("no FDE for %#x", addr)
			}
			row, err := fde.Row(addr)
			for i, column := range columns {
				if got, known := asReadelf(&row, column, m.arch); err != nil || known && got != fields[1+i] {
					t.Fatalf("%s at %#x is %s (%v), but readelf has\n%v\n%s", column, addr, got, err, columns, line)
				}
			}
		}
	}
	if t.Logf("%s: %d rows", path, rows); rows < 100 {
		t.Error("too few rows")
	}
}

// asReadelf prints one column, unless it is that of a register which we do not follow.
func asReadelf(row *cfi.Row, column string, arch *regs.Arch) (string, bool) {
	if column == "CFA" {
		if row.CFA.Kind == cfi.ValueExpr {
			return "exp", true
		}
		return fmt.Sprintf("%s%+d", arch.Names[row.CFA.Base], row.CFA.Offset), true
	}
	reg, known := arch.Register(column)
	if column == "ra" {
		reg = row.Return
	} else if !known {
		return "", false
	}
	switch rule := row.Regs[reg]; {
	case rule.Kind == cfi.Stored:
		return fmt.Sprintf("c%+d", rule.Offset), true
	case rule.Kind == cfi.StoredExpr:
		return "exp", true
	case rule.Kind == cfi.ValueExpr:
		return "vexp", true
	case rule.Kind != cfi.Value:
		return "u", true
	case rule.Base == cfi.FrameAddress:
		return fmt.Sprintf("v%+d", rule.Offset), true
	case rule.Base == reg:
		return "s", true
	default:
		return fmt.Sprintf("r%d", rule.Base), true
	}
}

// A linker that cannot sort the FDEs writes a header with no table.
func TestHeaderWithoutTable(t *testing.T) {
	m := openModule(t, testprog.C(t, "unwind/steps/work.c", "-Wl,--eh-frame-hdr"))
	header, vaddr := m.Section(".eh_frame_hdr")
	const omitted = 0xff
	table := cfi.FromHeader(append([]byte{header[0], header[1], omitted, omitted}, header[4:8]...), vaddr, m.arch.WordSize, m.Bytes)
	n := 0
	for want := range m.fdes {
		if got, ok := table.Find(want.End - 1); !ok || got.Start != want.Start {
			t.Errorf("the FDE at %#x is not found", want.Start)
		}
		n++
	}
	if n < 20 {
		t.Errorf("only %d FDEs", n)
	}
}
