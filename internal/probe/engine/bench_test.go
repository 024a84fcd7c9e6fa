package engine_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/testprog"
)

// BenchmarkHit gives the time that one hit with its stack adds to a
// program: the difference between a long and a short run, which leaves out start-up.
func BenchmarkHit(b *testing.B) {
	// gdb is quicker where the stack has no frame of libc's, with its large debug information.
	for _, function := range []string{"malloc", "allocate"} {
		b.Run(function, func(b *testing.B) { benchmarkHit(b, function) })
	}
}

func benchmarkHit(b *testing.B, function string) {
	subject, dir := build{}.subject(b), testprog.TempDir(b)
	script := filepath.Join(dir, "script")
	commands := "set breakpoint pending on\nbreak -qualified " + function + "\ncommands\nsilent\nbt\ncontinue\nend\nrun\n"
	if err := os.WriteFile(script, []byte(commands), 0o644); err != nil {
		b.Fatal(err)
	}
	trace := func(flags ...string) []string {
		return slices.Concat([]string{testprog.Binary(b), "trace", function, "-o", "/dev/null"}, flags, []string{"--", subject})
	}
	for _, tool := range []struct {
		name    string
		rounds  int
		command []string
	}{
		{"gdb", 500, []string{testprog.Need(b, "gdb"), "-nx", "-batch", "-x", script, "--args", subject}},
		{"hardware", 5000, trace("--breakpoints=always")},
		{"software", 5000, trace("--breakpoints=software")},
		{"events", 5000, trace("--breakpoints=always", "--events")},
	} {
		b.Run(tool.name, func(b *testing.B) {
			const hitsPerRound = 3
			run := func(rounds int) (wall, cpu time.Duration) {
				cmd := testprog.Command(tool.command[0], slices.Concat(tool.command[1:], slices.Repeat([]string{"allocations"}, rounds))...)
				start := time.Now()
				wantHits(b, cmd, rounds*hitsPerRound)
				return time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			var wall, cpu time.Duration
			for b.Loop() {
				shortWall, shortCPU := run(1)
				longWall, longCPU := run(1 + tool.rounds)
				wall, cpu = wall+longWall-shortWall, cpu+longCPU-shortCPU
			}
			hits := float64(b.N * tool.rounds * hitsPerRound)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(wall.Microseconds())/hits, "µs/hit")
			b.ReportMetric(float64(cpu.Microseconds())/hits, "cpu-µs/hit")
		})
	}
}

func wantHits(b *testing.B, cmd *exec.Cmd, hits int) {
	r := testprog.Run(b, cmd)
	counted := strings.Count(r.Stdout, "\n#1 ")
	if _, summary, ok := strings.Cut(r.Stderr, "fpstack: "); ok {
		_, _ = fmt.Sscan(summary, &counted)
	}
	if r.Status != 0 || counted < hits {
		b.Fatalf("%d hits of %d: %s", counted, hits, r.Stderr)
	}
}
