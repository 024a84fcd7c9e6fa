package session

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/golang"
	"github.com/fpstack/fpstack/internal/lang/hotspot"
	"github.com/fpstack/fpstack/internal/lang/node"
	"github.com/fpstack/fpstack/internal/lang/perfmap"
	"github.com/fpstack/fpstack/internal/lang/python"
)

// detectors lists the runtimes in the order in which they step and weave.
var detectors = [...]lang.Detector{golang.Detect, python.Detect, node.Detect, perfmap.Detect, hotspot.Detect}

func (p *program) finishRuntimes() {
	for _, runtime := range p.runtimes {
		if finisher, ok := runtime.(lang.Finisher); ok {
			finisher.Finish()
		}
	}
}
