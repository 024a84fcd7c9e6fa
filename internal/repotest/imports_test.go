package repotest

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

const module = "github.com/fpstack/fpstack/"

// layers is the table in docs/design.md, from the top. A package, with those
// under its directory, may import its own layer and the ones below.
var layers = [][]string{
	{"cmd"},
	{"internal/watch", "internal/fleet", "internal/archive"},
	{"internal/dump", "internal/record", "internal/trace", "internal/heap", "internal/report", "internal/top"},
	{"internal/sampler", "internal/profile"},
	{"internal/target", "internal/symbolize"},
	{"internal/lang", "internal/probe", "internal/patch", "internal/vars", "internal/diagnose", "internal/access", "internal/snapshot", "internal/match"},
	{"ptrace", "unwind", "symbols", "internal/core", "internal/follow", "internal/launch", "internal/jobs"},
	{"internal/tracee", "internal/procfs", "internal/kernel", "internal/syscalls", "internal/stub", "internal/debuginfo", "internal/elfview", "internal/cfi", "internal/flow", "internal/leb128", "internal/rootfs"},
	{"regs", "vmem", "internal/stack", "internal/printable", "internal/remote", "internal/notes"},
}

func within(pkg string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(pkg+"/", dir+"/") })
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(dirs []string) bool { return within(pkg, dirs...) })
}

// dependencies returns, for each package of ours in the binary, those of ours that it imports, directly or not.
func dependencies(t *testing.T) map[string][]string {
	list := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"cmd/fpstack")
	graph := map[string][]string{}
	for line := range strings.Lines(testprog.Must(t, list)) {
		var ours []string
		for _, pkg := range strings.Fields(line) {
			if name, ok := strings.CutPrefix(pkg, module); ok {
				ours = append(ours, name)
			}
		}
		if strings.HasPrefix(line, module) {
			graph[ours[0]] = ours[1:]
		}
	}
	if !slices.Contains(graph["unwind"], "regs") {
		t.Fatalf("the imports were not read: %v", graph)
	}
	return graph
}

func TestImportsPointDown(t *testing.T) {
	for pkg, deps := range dependencies(t) {
		if layerOf(pkg) < 0 {
			t.Errorf("%s is in no layer: add it here and to docs/design.md, or keep it out of the binary", pkg)
		}
		for _, dep := range deps {
			switch {
			case layerOf(dep) >= 0 && layerOf(dep) < layerOf(pkg):
				t.Errorf("%s depends on %s, which is above it", pkg, dep)
			case within(pkg, "unwind", "symbols", "internal/core", "internal/lang", "internal/vars") && within(dep, "ptrace", "internal/tracee"):
				t.Errorf("%s depends on %s, but must work on a core file too", pkg, dep)
			case within(pkg, "internal/report", "internal/top") && !within(dep, "internal/report", "internal/top", "internal/stack", "internal/printable"):
				t.Errorf("%s depends on %s, but may see only plain data", pkg, dep)
			}
		}
	}
}
