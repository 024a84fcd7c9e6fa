package golang

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

var (
	optimised   = build{flags: "-ldflags="}
	unoptimised = build{flags: "-gcflags=-N -l"}
	address     = regexp.MustCompile(`0x[0-9a-f]+`)
)

func startValues(t *testing.T, b build) *testprog.Program {
	program := b.start(t, "values")
	testprog.Eventually(t, "its goroutines wait", func() bool {
		goroutines := testprog.Dump(t, program.PID).Goroutines
		return len(slices.DeleteFunc(goroutines, func(g stack.Coroutine) bool { return g.Wait == nil && g.State != "syscall" })) == 4
	})
	return program
}

// variables returns those of main's functions, by "function variable".
func variables(p stack.Process) map[string]string {
	found := map[string]string{}
	for _, g := range p.Goroutines {
		for _, f := range g.Frames {
			function, _, _ := strings.Cut(f.Function, "[")
			for _, v := range slices.Concat(f.Args, f.Locals) {
				found[function+" "+v.Name] = v.Type + " = " + address.ReplaceAllString(v.Value, "@") + v.Missing
			}
		}
	}
	return found
}

func checkValues(t *testing.T, p stack.Process, b build) {
	t.Helper()
	want := map[string]string{
		"main.parked name":    `string = "ada"`,
		"main.parked n":       `int16 = -12`,
		"main.parked list":    `[]int = {1, 2, 3}`,
		"main.parked table":   `map[string]int = {"a": 1, "b": 2}`,
		"main.parked err":     `error = *errors.errorString(@ {s = "timed out"})`,
		"main.parked a":       `*main.account = @ {id = 1, owner = "ada", balance = 2.5, next = @ {id = 2, owner = "bob", balance = 0, next = nil}}`,
		"main.parked boxed":   `interface {} = main.account({id = 3, owner = "", balance = 0, next = nil})`,
		"main.parked text":    `string = "` + strings.Repeat("ada", 43)[:128] + `"... (len 300)`,
		"main.parked bytes":   `[]uint8 = "ada"`,
		"main.parked wrapped": `error = *fmt.wrapError(@ {msg = "saving: failed", err = main.code(7)})`,
		"main.generic value":  `string = "shape"`,
		"main.generic pair":   `[2]bool = {true, false}`,
		"main.reading prompt": `string = "ready"`,
		"main.reading ratio":  `float32 = 0.25`,
	}
	if b.flags == unoptimised.flags {
		want["main.parked none"], want["main.parked call"] = "error = nil", "func() = runtime.GC"
		want["main.parked later"] = "int = not yet declared"
		want["main.parked escaped"] = `main.account = {id = 2, owner = "bob", balance = 0, next = nil} (no longer in use, so perhaps freed)`
		want["main.finished request"] = `string = "xxx" (no longer in use, so perhaps freed)`
	}
	got := variables(p)
	for name, value := range want {
		if got[name] != value {
			t.Errorf("%s is %s, not %s", name, got[name], value)
		}
	}
	if large := got["main.parked large"]; !regexp.MustCompile(`= \{(\d+: "ada", ){16}\.\.\.\} \(len 5000\)$`).MatchString(large) {
		t.Errorf("large is %s", large)
	}
}

func TestValues(t *testing.T) {
	testprog.Slow(t)
	ways := []build{optimised, unoptimised, {flags: unoptimised.flags, mode: "pie"}, {flags: unoptimised.flags, arch: "386"}}
	eachBuild(t, []build{optimised, {version: "1.21", flags: unoptimised.flags}}, ways, func(t *testing.T, b build) {
		program := startValues(t, b)
		checkValues(t, testprog.Dump(t, "--args", "--locals", program.PID), b)
		if b == optimised {
			checkValues(t, testprog.Dump(t, "--args", "--locals", coretest.Gcore(t, program)), b)
		}
	})
}

func TestNoValuesWithoutDWARFSaysSo(t *testing.T) {
	dump := testprog.Dump(t, "--args", build{}.start(t, "parked").PID)
	if got := variables(dump); len(got) > 0 || !strings.Contains(fmt.Sprint(dump.Warnings), "no DWARF") {
		t.Errorf("variables %q, warnings %q", got, dump.Warnings)
	}
}

// literals returns the strings, numbers and truth values in a value as either tool writes it.
func literals(text string) []string {
	text = regexp.MustCompile(`0x[0-9a-f]+|(len|cap): \d+|\[\d+\]|[a-z]\d+\b`).ReplaceAllString(text, "")
	all := regexp.MustCompile(`"[^"]*"|-?\d+(\.\d+)?|\b(true|false|nil)\b`).FindAllString(text, -1)
	slices.Sort(all)
	return all
}

func TestValuesAgreeWithDelve(t *testing.T) {
	testprog.Slow(t)
	dlv := testprog.Need(t, testprog.Tools("delve/bin/dlv"))
	program := startValues(t, optimised)
	script, ours := "config max-variable-recurse 4\n", []stack.Variable{}
	for _, g := range testprog.Dump(t, "--args", "--internals", program.PID).Goroutines {
		for depth, f := range g.Frames {
			if strings.HasPrefix(f.Function, "main.parked") || strings.HasPrefix(f.Function, "main.generic") {
				for _, v := range f.Args {
					script += fmt.Sprintf("goroutine %d frame %d print %s\nprint \"|\"\n", g.ID, depth, v.Name)
					ours = append(ours, v)
				}
			}
		}
	}
	path := t.TempDir() + "/script"
	if err := os.WriteFile(path, []byte(script+"quit\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(dlv, "attach", strconv.Itoa(program.PID), "--allow-non-terminal-interactive", "--init", path)
	cmd.Stdin, cmd.Env = strings.NewReader("n\n"), append(os.Environ(), "XDG_CONFIG_HOME="+t.TempDir())
	output := testprog.Must(t, cmd)
	theirs := strings.Split(output, `"|"`)
	if len(ours) != 9 || len(theirs) != len(ours)+1 {
		t.Fatalf("%d arguments, and Delve says:\n%s", len(ours), output)
	}
	theirs[0] = theirs[0][strings.LastIndexByte(strings.TrimSpace(theirs[0]), '\n')+1:]
	for i, v := range ours {
		if want := literals(theirs[i]); len(want) == 0 || !slices.Equal(literals(v.Value), want) {
			t.Errorf("%s is %s%s, and for Delve %s", v.Name, v.Value, v.Missing, theirs[i])
		}
	}
}
