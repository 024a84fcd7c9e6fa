package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

const pythonThreads = `
import sys, threading, time
threading.Thread(target=time.sleep, args=(1000,)).start()
threading.Thread(target=threading.Event().wait).start()
print("ready", flush=True)
sys.stdin.read()
`

// euStack returns the address of each frame, by thread.
func euStack(t *testing.T, pid int) map[int][]string {
	stacks, tid := map[int][]string{}, 0
	frame := regexp.MustCompile(`^#\d+ +0x0*(\w+)`)
	for line := range strings.Lines(testprog.Run(t, testprog.Command(testprog.Need(t, "eu-stack"), "-q", "-p", strconv.Itoa(pid))).Stdout) {
		if match := frame.FindStringSubmatch(line); match != nil {
			stacks[tid] = append(stacks[tid], "0x"+match[1])
		} else {
			_, _ = fmt.Sscanf(line, "TID %d", &tid)
		}
	}
	return stacks
}

func physicalFrames(t *testing.T, pid int) map[int][]string {
	stacks := map[int][]string{}
	for _, thread := range testprog.Dump(t, pid, "--no-lines", "--internals").Threads {
		for _, frame := range thread.Frames {
			if frame.Lang == stack.Native && thread.End == stack.Root {
				stacks[thread.TID] = append(stacks[thread.TID], frame.PC.String())
			}
		}
	}
	return stacks
}

func TestAgreesWithEuStack(t *testing.T) {
	for _, c := range []struct {
		ready   string
		threads int
		command []string
	}{
		{"ready", 1, []string{"bash", "-c", "f() { echo ready; read line; }; g() { f; }; g"}},
		{"ready", 3, []string{"/usr/bin/python3", "-c", pythonThreads}},
		{"ready to accept", 4, []string{"redis-server", "--port", "0", "--unixsocket", "redis.sock", "--save", ""}},
	} {
		t.Run(c.command[0], func(t *testing.T) {
			p := testprog.Spawn(t, inTempDir(t, testprog.Command(testprog.Need(t, c.command[0]), c.command[1:]...)))
			testprog.Eventually(t, "it is ready", func() bool { return strings.Contains(strings.ToLower(p.Line()), c.ready) })
			// A thread may move between the two looks, and eu-stack itself ends some waits.
			testprog.Eventually(t, "the two agree", func() bool {
				p.AwaitBlocked(c.threads)
				before := euStack(t, p.PID)
				p.AwaitBlocked(c.threads)
				ours := physicalFrames(t, p.PID)
				diff := cmp.Diff(before, ours)
				if diff != "" {
					t.Logf("-eu-stack +fpstack:\n%s", diff)
				}
				return diff == "" && len(ours) >= c.threads
			})
		})
	}
}

func inTempDir(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir = testprog.TempDir(t)
	return cmd
}
