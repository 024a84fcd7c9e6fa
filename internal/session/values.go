package session

import "github.com/fpstack/fpstack/internal/stack"

// addValues fills in the arguments and locals of frames, which are r.frames named.
func (p *program) addValues([]stack.Frame, *reading) {}
