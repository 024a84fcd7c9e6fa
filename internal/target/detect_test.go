package target

import (
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
)

// Run it with -benchtime 200x: each turn opens the process anew.
func BenchmarkDetectNoRuntime(b *testing.B) {
	program := testprog.Spawn(b, testprog.Command("cat"))
	program.AwaitBlocked(1)
	for b.Loop() {
		b.StopTimer()
		p := langtest.Describe(b, program.PID)
		p.Space.Main() // every command opens it anyway
		b.StartTimer()
		found := 0
		for _, detect := range detectors {
			if detect(&p) != nil {
				found++
			}
		}
		if found != 1 { // that of perf maps
			b.Fatalf("cat has %d runtimes", found)
		}
	}
}
