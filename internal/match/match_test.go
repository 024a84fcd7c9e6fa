package match_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

func TestNames(t *testing.T) {
	testprog.Slow(t)
	name := fmt.Sprintf("a-long-name-of-%d", os.Getpid())
	program := filepath.Join(testprog.TempDir(t), name)
	if err := os.Symlink(testprog.C(t, "watch/server.c"), program); err != nil {
		t.Fatal(err)
	}
	first, second := testprog.Start(t, program, "0", "first"), testprog.Start(t, program, "0", "second")
	// The shell and timeout match too, by our own arguments.
	throughAShell := func(args string) testprog.Result {
		return testprog.Run(t, testprog.Command("/bin/sh", "-c", "timeout 600 "+testprog.Binary(t)+" "+args+" | cat"))
	}
	for args, want := range map[string][]int{
		name:                              {first.PID, second.PID},
		"dump --name '" + name + ".*sec'": {second.PID},
		"dump --name " + name:             {first.PID, second.PID},
	} {
		var dump stack.Dump
		result := throughAShell(args + " --no-lines --format json")
		_ = json.Unmarshal([]byte(result.Stdout), &dump)
		var got []int
		for _, p := range dump.Processes {
			got = append(got, p.PID)
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("%s: %v, and not %v; %s", args, got, want, result.Stderr)
		}
	}
	for args, want := range map[string]string{
		"trace handle --name " + name:        fmt.Sprintf("%d a-long-name-of-", second.PID),
		"record --name " + name + "-missing": "no process matches",
		name[:len(name)-1] + "x":             "is not a command",
	} {
		if result := throughAShell(args); !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: %+v", args, result)
		}
	}
}
