package target

import (
	"cmp"
	"slices"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/golang"
	"github.com/fpstack/fpstack/internal/lang/hotspot"
	"github.com/fpstack/fpstack/internal/lang/node"
	"github.com/fpstack/fpstack/internal/lang/perfmap"
	"github.com/fpstack/fpstack/internal/lang/php"
	"github.com/fpstack/fpstack/internal/lang/python"
	"github.com/fpstack/fpstack/internal/lang/ruby"
	"github.com/fpstack/fpstack/internal/lang/unread"
	"github.com/fpstack/fpstack/unwind"
)

// detectors lists the runtimes that fpstack reads.
var detectors = [...]lang.Detector{
	golang.Detect,
	python.Detect,
	node.Detect,
	hotspot.Detect,
	ruby.Detect,
	php.Detect,
	perfmap.Detect,
	unread.Detect,
}

// detectRuntimes looks for the runtimes not found yet, and gives the walker their steppers.
func (p *Program) detectRuntimes() {
	before := len(p.runtimes)
	p.guardRuntimes(func() {
		for i, detect := range detectors {
			if p.detected[i] {
				continue
			}
			if runtime := detect(&p.Process); runtime != nil {
				p.detected[i], p.runtimes = true, append(p.runtimes, runtime)
			}
		}
	})
	if len(p.runtimes) != before || p.walker == nil {
		p.makeWalker()
	}
}

func (p *Program) makeWalker() {
	var steppers []unwind.Stepper
	for _, runtime := range p.runtimes {
		if stepper := runtime.Stepper(); stepper != nil {
			steppers = append(steppers, stepper)
		}
	}
	p.walker = p.session.rules.NewWalker(p.Process.Space, p.session.Options.Unwind, steppers...)
}

// guardRuntimes runs their code, which reads mapped files. If one has been cut short, it gives them all up and returns false.
func (p *Program) guardRuntimes(run func()) bool {
	fault := elfview.Guard(run)
	if fault != nil {
		p.warn("reading a language runtime: " + fault.Error() + ", so only native frames are shown")
		for i := range p.detected {
			p.detected[i] = true
		}
		p.runtimes = nil
		p.makeWalker()
	}
	return fault == nil
}

func (p *Program) eachRuntime(do func(lang.Runtime)) {
	p.guardRuntimes(func() {
		for _, runtime := range p.runtimes {
			do(runtime)
		}
	})
}

// ThreadName returns a language's own name for a thread, or "".
func (p *Program) ThreadName(tid int) (name string) {
	p.eachRuntime(func(r lang.Runtime) { name = cmp.Or(name, r.ThreadName(tid)) })
	return name
}

// Finish comes after the program's last reading, and returns its warnings.
func (p *Program) Finish() []string {
	p.eachRuntime(lang.Runtime.Finish)
	return slices.Concat(p.warnings, p.Process.Space.Warnings())
}
