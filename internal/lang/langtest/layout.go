package langtest

import (
	"fmt"
	"maps"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
)

// CheckLayout has the C compiler check that each expression has its value, after some lines that include a runtime's headers.
func CheckLayout(t *testing.T, includes string, values map[string]uint64, flags ...string) {
	t.Helper()
	var source strings.Builder
	source.WriteString(includes + "\n")
	for _, expression := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(&source, "_Static_assert((%s) == %d, %q);\n", expression, values[expression], expression)
	}
	cmd := exec.Command(testprog.Need(t, "gcc"), append([]string{"-w", "-fsyntax-only", "-x", "c", "-"}, flags...)...)
	cmd.Stdin = strings.NewReader(source.String())
	if complaints, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, complaints)
	}
}

// Offset returns the C expression for the offset of a field.
func Offset(structure, field string) string {
	return "__builtin_offsetof(" + structure + ", " + field + ")"
}

// Host returns the architecture that the C compiler builds for.
func Host() *regs.Arch {
	if runtime.GOARCH == regs.ARM64.Name {
		return regs.ARM64
	}
	return regs.AMD64
}
