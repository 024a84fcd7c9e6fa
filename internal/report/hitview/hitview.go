// Package hitview writes the hits of probes, one at a time.
package hitview

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"path"
	"strconv"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
)

// Text writes a line for the hit, and one for each frame.
func Text(w io.Writer, hit *stack.Hit) error {
	text := fmt.Appendf(nil, "%.6f %s %d/%d %s", hit.Elapsed.Seconds(), printable.Text(hit.Thread), hit.PID, hit.TID, printable.Text(hit.Probe))
	for _, arg := range hit.Args {
		switch value := arg.Value.(type) {
		case nil:
			text = fmt.Appendf(text, " %s=?", arg.Name)
		case string:
			text = fmt.Appendf(text, " %s=%q", arg.Name, value)
		default:
			text = fmt.Appendf(text, " %s=%v", arg.Name, value)
		}
	}
	for i := range hit.Frames {
		f := &hit.Frames[i]
		text = append(strconv.AppendInt(append(text, "\n  #"...), int64(i), 10), ' ')
		text = append(text, printable.Text(f.Label()+where(f))...)
	}
	if hit.End != stack.Root {
		text = fmt.Appendf(text, "\n  the stack ends short: %s", hit.End)
	}
	_, err := w.Write(append(text, '\n'))
	return err
}

func where(f *stack.Frame) (text string) {
	switch {
	case f.File != "":
		text = "  " + path.Base(f.File) + ":" + strconv.Itoa(f.Line)
	case f.Module != "" && f.Function != "":
		text = "  " + path.Base(f.Module)
	}
	if f.Via == "guess" {
		text += "  (a guess)"
	}
	return text
}

// JSON writes the hit as one line.
func JSON(w io.Writer, hit *stack.Hit) error {
	line := struct {
		Schema int `json:"schema"`
		stack.Hit
		Args arguments `json:"args"`
	}{stack.Schema, *hit, hit.Args}
	line.Time = hit.Time.UTC()
	if hit.Frames == nil {
		line.Frames = []stack.Frame{}
	}
	return printable.WriteJSON(w, line)
}

// arguments are an object in JSON, in their own order.
type arguments []stack.HitArg

func (args arguments) MarshalJSON() ([]byte, error) {
	text := []byte{'{'}
	for i, arg := range args {
		if number, ok := arg.Value.(float64); ok && (math.IsNaN(number) || math.IsInf(number, 0)) {
			arg.Value = fmt.Sprint(number)
		}
		value, err := json.Marshal(arg.Value)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = fmt.Appendf(text, "%q:%s", arg.Name, value)
	}
	return append(text, '}'), nil
}
