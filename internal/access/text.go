package access

import (
	"fmt"
	"io"

	"github.com/fatih/color"

	"github.com/fpstack/fpstack/internal/printable"
)

// WriteText writes a line for each check, with its fixes under it.
func WriteText(w io.Writer, results []Result, colored bool) error {
	colors := map[Verdict]color.Attribute{OK: color.FgGreen, Limited: color.FgYellow, Denied: color.FgRed}
	var text []byte
	for _, r := range results {
		paint := color.New(colors[r.Verdict])
		if paint.DisableColor(); colored {
			paint.EnableColor()
		}
		text = fmt.Appendf(text, "%s %-12s %s\n", paint.Sprintf("%-7s", r.Verdict), r.Name, printable.Text(r.Detail))
		for _, line := range [][2]string{{"fix:", r.Fix}, {"docker run:", r.Docker}, {"Kubernetes:", r.Kubernetes}} {
			if line[1] != "" {
				text = fmt.Appendf(text, "%8s%-12s %s\n", "", line[0], printable.Text(line[1]))
			}
		}
	}
	_, err := w.Write(text)
	return err
}
