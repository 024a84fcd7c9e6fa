package trace

import (
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
)

func TestAPanicInWritingAnEventIsAnError(t *testing.T) {
	e := startEvents(nil, func(*stack.Hit, bool) error { panic("broken") })
	e.queue <- new(stack.Hit)
	if err := e.end(); err == nil || !strings.Contains(err.Error(), "broken") || !e.failed.Load() {
		t.Errorf("the error is %v", err)
	}
}
