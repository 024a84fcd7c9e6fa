package trace

import (
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
)

func TestAPanicInWritingAnEventIsAnError(t *testing.T) {
	tr := &tracer{options: &Options{Event: func(*stack.Hit, bool) error { panic("broken") }}}
	tr.startStreams()
	tr.streams.events.queue <- new(stack.Hit)
	if err := tr.endStreams(); err == nil || !strings.Contains(err.Error(), "broken") || !tr.streams.events.failed.Load() {
		t.Errorf("the error is %v", err)
	}
}
