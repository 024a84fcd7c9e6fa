package typeset

import "github.com/fatih/color"

// A Style is a colour or an emphasis. It only stresses what the words already say.
type Style color.Attribute

// The styles.
const (
	Plain     = Style(color.Reset)
	Bold      = Style(color.Bold)
	Faint     = Style(color.Faint)
	Reverse   = Style(color.ReverseVideo)
	Red       = Style(color.FgRed)
	BrightRed = Style(color.FgHiRed)
	Green     = Style(color.FgGreen)
	Yellow    = Style(color.FgYellow)
	Magenta   = Style(color.FgMagenta)
	Cyan      = Style(color.FgCyan)
)

// Paint returns text in this style, or as it is if colour is not on.
func (s Style) Paint(text string, on bool) string {
	if !on || s == Plain || text == "" {
		return text
	}
	c := color.New(color.Attribute(s))
	c.EnableColor()
	return c.Sprint(text)
}

// Heat is the style of a percentage of the whole.
func Heat(percent float64) Style {
	switch {
	case percent >= 20:
		return Red
	case percent >= 5:
		return Yellow
	case percent == 0:
		return Faint
	}
	return Plain
}
