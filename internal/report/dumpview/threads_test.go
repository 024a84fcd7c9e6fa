package dumpview

import (
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
)

func TestWokenThreadIsNotSaidBothToRunAndToWait(t *testing.T) {
	got := activity(&stack.Thread{State: "running", Wait: &stack.Wait{Kind: stack.WaitJoin, Owner: 84}})
	if strings.Contains(got, "running") || !strings.HasSuffix(got, "(runnable)") {
		t.Error(got)
	}
}
