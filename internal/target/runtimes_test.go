package target

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// cutShort is a runtime whose file has lost its content since it was mapped.
type cutShort struct {
	lang.Base
	file []byte
}

func (c cutShort) Frames(t *lang.Thread) { t.Frames = t.Frames[c.file[0]:] }

func TestRuntimeWhoseFileIsCutShortLeavesNativeFrames(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/empty")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	beyondEnd, err := unix.Mmap(int(file.Fd()), 0, 4096, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(beyondEnd) }()
	defer func(first lang.Detector) { detectors[0] = first }(detectors[0])
	for when, detect := range map[string]lang.Detector{
		"detecting": func(*lang.Process) lang.Runtime { return cutShort{file: beyondEnd[beyondEnd[0]:]} },
		"walking":   func(*lang.Process) lang.Runtime { return cutShort{file: beyondEnd} },
	} {
		detectors[0] = detect
		s := NewSession(Options{})
		target := symbols.Target{Arch: regs.AMD64, Memory: strings.NewReader("")}
		p := s.newProgram(0, s.Modules.NewSpace(target, nil), target.Memory, nil)
		set := regs.Set{Arch: regs.AMD64}
		set.Put(set.Arch.PC, 0x1000)
		set.Put(set.Arch.SP, 0x2000)
		r := Reading{Regs: set, Stack: new(vmem.Snapshot)}
		p.Unwind(1, &r)
		if len(r.Frames) != 1 || len(p.warnings) != 1 || !strings.Contains(p.warnings[0], "cut short") {
			t.Errorf("%s: %d frames, and warnings %q", when, len(r.Frames), p.warnings)
		}
		s.Close()
	}
}
