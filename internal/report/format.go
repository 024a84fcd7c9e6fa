// Package report turns profiles into what people and other tools read, and back.
package report

import (
	"fmt"
	"path/filepath"
	"strings"
)

// A Format is a kind of output, as --format spells it.
type Format string

// The formats.
const (
	Text       Format = "text"
	JSON       Format = "json"
	Folded     Format = "folded"
	Pprof      Format = "pprof"
	HTML       Format = "html"
	SVG        Format = "svg"
	Speedscope Format = "speedscope"
)

// FormatNames lists the formats for help and errors.
const FormatNames = "text, json, folded, pprof, html, svg or speedscope"

// endings puts the longer of two endings that overlap first.
var endings = [...]struct {
	suffix string
	format Format
}{
	{".speedscope.json", Speedscope}, {".json", JSON}, {".txt", Text}, {".folded", Folded},
	{".pb.gz", Pprof}, {".pprof", Pprof}, {".prof", Pprof}, {".html", HTML}, {".svg", SVG},
}

// ChooseFormat returns the format that flag names, or else the one that path ends in, or else text.
func ChooseFormat(flag, path string) (Format, error) {
	for _, e := range endings {
		if flag == string(e.format) || flag == "" && strings.HasSuffix(strings.ToLower(path), e.suffix) {
			return e.format, nil
		}
	}
	if flag != "" {
		return "", fmt.Errorf("unknown format %q: use %s", flag, FormatNames)
	}
	switch ending := strings.ToLower(filepath.Ext(path)); ending {
	case ".png", ".jpg", ".jpeg", ".gif", ".pdf": // whoever asks for a picture does not want text in it
		return "", fmt.Errorf("cannot write a %s file: for a flame graph, use .svg or .html", ending)
	case ".gz", ".pb", ".data": // nor does whoever means to keep a profile
		return "", fmt.Errorf("cannot write a %s file: to keep a profile, use .pb.gz", ending)
	}
	return Text, nil
}

// NeedsTimeline reports whether the format shows Profile.Timeline.
func (f Format) NeedsTimeline() bool { return f == Speedscope || f == HTML }

// Binary reports whether the format is unfit for a terminal.
func (f Format) Binary() bool { return f == Pprof }
