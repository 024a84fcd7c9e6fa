package session

import "github.com/fpstack/fpstack/internal/lang"

// detectors lists the runtimes in the order in which they step and weave.
var detectors = [...]lang.Detector{}
