package access

import (
	"fmt"
	"io"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/stack"
)

// WriteText writes a line for each check, with its fixes under it.
func WriteText(w io.Writer, results []Result, colored bool) error {
	colors := map[Verdict]typeset.Style{OK: typeset.Green, Limited: typeset.Yellow, Denied: typeset.Red}
	var text []byte
	for _, r := range results {
		text = fmt.Appendf(text, "%s %-12s %s\n", colors[r.Verdict].Paint(typeset.Pad(string(r.Verdict), len(Limited)), colored), r.Name, printable.Text(r.Detail))
		for _, line := range [][2]string{{"fix:", r.Fix}, {"docker run:", r.Docker}, {"Kubernetes:", r.Kubernetes}} {
			if line[1] != "" {
				text = fmt.Appendf(text, "%8s%-12s %s\n", "", line[0], printable.Text(line[1]))
			}
		}
	}
	_, err := w.Write(text)
	return err
}

// WriteJSON writes the same for scripts.
func WriteJSON(w io.Writer, results []Result) error {
	return printable.WriteJSON(w, map[string]any{"schema": stack.Schema, "allowed": Allowed(results), "checks": results})
}
