package langtest

import (
	"regexp"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
)

// CheckValues checks the variables of the main thread's call of a function. The pattern is
// matched against the arguments, then "|", then the locals, each as "name=value" with a space after it.
func CheckValues(t *testing.T, p stack.Process, function, pattern string) {
	t.Helper()
	var got strings.Builder
	write := func(variables []stack.Variable) {
		for _, v := range variables {
			got.WriteString(v.Name + "=" + v.Value + " ")
		}
	}
	for _, f := range p.Threads[0].Frames {
		if f.Function == function {
			write(f.Args)
			got.WriteString("| ")
			write(f.Locals)
		}
	}
	if !regexp.MustCompile("^" + pattern + "$").MatchString(got.String()) {
		t.Errorf("got  %s\nwant %s", got.String(), pattern)
	}
}
