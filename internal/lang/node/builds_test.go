package node

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

// nodes returns the system's Node.js and conda-forge's, or those that FPSTACK_NODES lists.
func nodes(t testing.TB) []string {
	if listed := strings.Fields(os.Getenv("FPSTACK_NODES")); len(listed) > 0 {
		return listed
	}
	installed, _ := filepath.Glob(cmp.Or(os.Getenv("FPSTACK_TOOLS"), "/opt/fpstack-tools") + "/node-*/bin/node")
	return append(installed, testprog.Need(t, "node"))
}

func eachNode(t *testing.T, test func(t *testing.T, node string)) {
	for _, node := range nodes(t) {
		t.Run(strings.TrimSpace(testprog.Must(t, exec.Command(node, "--version"))), func(t *testing.T) {
			t.Parallel()
			test(t, node)
		})
	}
}

// fixture copies a script to where an ordinary user can read it.
func fixture(t testing.TB, name string) string {
	path := filepath.Join(testprog.TempDir(t), name)
	testprog.Must(t, exec.Command("install", "-m644", testprog.Path("testdata/node/"+name), path))
	return path
}
