package flame

import (
	"cmp"
	"embed"
	"encoding/json"
	"html"
	"io"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
)

//go:embed page
var pageFiles embed.FS

// joined returns some of the page's files, one after another.
func joined(names ...string) string {
	var text []byte
	for _, name := range names {
		content, _ := pageFiles.ReadFile("page/" + name) // every test of the page fails if one is missing
		text = append(text, content...)
	}
	return string(text)
}

// Options say what a graph shows.
type Options struct {
	calls.Options
	Invert bool
}

func (o Options) table(p *stack.Profile) *calls.Table {
	o.States = true
	return calls.Flatten(p, o.Options)
}

func title(p *stack.Profile) string { return cmp.Or(printable.Text(p.Title), "Flame graph") }

// footnotes returns the lines that go under a graph.
func footnotes(p *stack.Profile) []string {
	lines := []string{}
	for _, note := range p.Notes {
		lines = append(lines, printable.Text(note))
	}
	for _, incident := range p.Incidents {
		lines = append(lines, calls.Incident(incident))
	}
	return lines
}

// pageData and the types below it are described where they are used, in page/model.js.
type pageData struct {
	Invert     bool          `json:"invert"`
	Notes      []string      `json:"notes"`
	Activities []string      `json:"activities"`
	Profiles   []pageProfile `json:"profiles"`
}

type pageProfile struct {
	Summary   string         `json:"summary"`
	Metric    string         `json:"metric"`
	Unit      string         `json:"unit"`
	Parts     int64          `json:"parts"`
	Period    int64          `json:"period"`
	Of        string         `json:"of"`
	Compared  bool           `json:"compared"`
	Modules   []swatch       `json:"modules"`
	Languages []swatch       `json:"languages"`
	Functions []pageFunction `json:"functions"`
	Threads   []string       `json:"threads"`
	Files     []string       `json:"files"`
	Sites     []int32        `json:"sites"`
	Stacks    []int64        `json:"stacks"`
	Timeline  *pageTimeline  `json:"timeline,omitempty"`
}

type pageFunction struct {
	Name     string         `json:"name"`
	Full     string         `json:"full,omitempty"`
	Headline string         `json:"headline,omitempty"`
	Brief    string         `json:"brief"`
	Origin   string         `json:"origin"`
	Group    string         `json:"group"`
	Lang     string         `json:"lang"`
	Kind     calls.Kind     `json:"kind"`
	Activity calls.Activity `json:"activity,omitempty"`
	Inlined  bool           `json:"inlined,omitempty"`
	Shade    int            `json:"shade"`
}

// HTML writes a page that needs no other file and no network.
func HTML(w io.Writer, p *stack.Profile, o Options) error {
	data := pageData{o.Invert, footnotes(p), calls.ActivityNames[:], []pageProfile{newPageProfile(p, o)}}
	if p.Waits != nil {
		data.Profiles = append(data.Profiles, newPageProfile(p.Waits, o))
	}
	// Marshal escapes "<", so no name can end the element that holds the data.
	encoded, err := json.Marshal(data)
	if err != nil {
		return err
	}
	_, err = strings.NewReplacer(
		"{{title}}", html.EscapeString(title(p)),
		"{{data}}", string(encoded),
		"/*style*/", joined("page.css"),
		"/*script*/", joined("model.js", "words.js", "search.js", "colors.js", "graph.js", "details.js", "strip.js", "functions.js", "view.js", "input.js"),
	).WriteString(w, joined("page.html"))
	return err
}

func newPageProfile(p *stack.Profile, o Options) pageProfile {
	t := o.table(p)
	measure := t.Measure(p)
	out := pageProfile{Summary: t.Summary(p), Metric: t.Metric.Name, Unit: t.Metric.Unit, Parts: calls.Parts(t.Metric),
		Period: int64(measure.Period), Of: measure.Of, Compared: t.Compared,
		Modules: palette(t, group), Languages: palette(t, func(f *calls.Function) string { return f.Lang }),
		Functions: []pageFunction{}, Sites: []int32{}, Stacks: []int64{}}
	for i := range t.Functions {
		out.Functions = append(out.Functions, newPageFunction(&t.Functions[i]))
	}
	var files, threads intern.Table[string]
	for _, site := range t.Sites {
		out.Sites = append(out.Sites, site.Function, files.ID(site.File), int32(site.Line))
	}
	// Once sorted, a stack shares most of its frames with the one before, and only the rest is written.
	var order []int
	for i, s := range t.Stacks {
		if s.Size() != 0 {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(a, b int) int { return slices.Compare(t.Stacks[a].Sites, t.Stacks[b].Sites) })
	var previous []int32
	for _, i := range order {
		s, shared := t.Stacks[i], 0
		for shared < min(len(previous), len(s.Sites)) && previous[shared] == s.Sites[shared] {
			shared++
		}
		out.Stacks = append(out.Stacks, int64(threads.ID(t.ThreadName(s.Task))), s.Change(), int64(shared), int64(len(s.Sites)-shared))
		for _, site := range s.Sites[shared:] {
			out.Stacks = append(out.Stacks, int64(site))
		}
		previous = s.Sites
	}
	out.Files, out.Threads = append([]string{}, files.Values...), append([]string{}, threads.Values...)
	out.Timeline = newPageTimeline(p, t, order)
	return out
}

func newPageFunction(f *calls.Function) pageFunction {
	out := pageFunction{Name: f.Name, Brief: brief(f), Origin: f.Origin(), Group: group(f), Lang: f.Lang,
		Kind: f.Kind, Activity: f.Activity, Inlined: f.Inlined, Shade: shade(f.Bare)}
	if f.Full != f.Bare {
		out.Full = f.Full
	}
	if short := headline(f.Name); short != f.Name {
		out.Headline = short
	}
	return out
}
