package golang

import (
	"path/filepath"
	"testing"

	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

func TestSavedProfileHasTheProgramsMapping(t *testing.T) {
	p, path := build{}.start(t, "busy"), filepath.Join(testprog.TempDir(t), "saved.pb.gz")
	result := testprog.Fpstack(t, "record", "--mode", "wall", "-d", "50ms", "-o", path, "-p", p.PID)
	saved, err := report.ReadFile(path)
	if err != nil || len(saved.Samples) == 0 {
		t.Fatal(err, result)
	}
	for _, s := range saved.Samples {
		for _, l := range s.Stack {
			if l.Frames[0].Lang == stack.Go && (l.Module == nil || l.Address < l.Module.Start || l.Address >= l.Module.End) {
				t.Fatalf("%s is at %#x in %+v", l.Frames[0].Function, l.Address, l.Module)
			}
		}
	}
}
