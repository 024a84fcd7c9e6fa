package flame

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"html"
	"io"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
)

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageCSS string
	//go:embed page/model.js
	modelJS string
	//go:embed page/colors.js
	colorsJS string
	//go:embed page/graph.js
	graphJS string
	//go:embed page/details.js
	detailsJS string
	//go:embed page/page.js
	pageJS string
)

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

// pageData and the types below it are described where they are used, in page/model.js.
type pageData struct {
	Invert   bool          `json:"invert"`
	Notes    []string      `json:"notes"`
	Profiles []pageProfile `json:"profiles"`
}

type pageProfile struct {
	Summary   string         `json:"summary"`
	Metric    string         `json:"metric"`
	Unit      string         `json:"unit"`
	Compared  bool           `json:"compared"`
	Modules   []swatch       `json:"modules"`
	Languages []swatch       `json:"languages"`
	Functions []pageFunction `json:"functions"`
	Threads   []string       `json:"threads"`
	Files     []string       `json:"files"`
	Sites     []int          `json:"sites"`
	Stacks    []int64        `json:"stacks"`
}

type pageFunction struct {
	Name    string     `json:"name"`
	Full    string     `json:"full,omitempty"`
	Brief   string     `json:"brief"`
	Origin  string     `json:"origin"`
	Group   string     `json:"group"`
	Lang    string     `json:"lang"`
	Kind    calls.Kind `json:"kind"`
	Inlined bool       `json:"inlined,omitempty"`
	Shade   int        `json:"shade"`
}

// HTML writes a page that needs no other file and no network.
func HTML(w io.Writer, p *stack.Profile, o Options) error {
	data := pageData{Invert: o.Invert, Notes: []string{}, Profiles: []pageProfile{newPageProfile(p, o)}}
	if p.Waits != nil {
		data.Profiles = append(data.Profiles, newPageProfile(p.Waits, o))
	}
	for _, note := range p.Notes {
		data.Notes = append(data.Notes, printable.Text(note))
	}
	// Marshal escapes "<", so no name can end the element that holds the data.
	encoded, err := json.Marshal(data)
	if err != nil {
		return err
	}
	_, err = strings.NewReplacer(
		"{{title}}", html.EscapeString(title(p)),
		"{{data}}", string(encoded),
		"/*style*/", pageCSS,
		"/*script*/", modelJS+colorsJS+graphJS+detailsJS+pageJS,
	).WriteString(w, pageHTML)
	return err
}

func newPageProfile(p *stack.Profile, o Options) pageProfile {
	t := o.table(p)
	out := pageProfile{Summary: t.Summary(p), Metric: t.Metric.Name, Unit: t.Metric.Unit, Compared: t.Compared,
		Modules: palette(t, group), Languages: palette(t, func(f *calls.Function) string { return f.Lang }),
		Functions: []pageFunction{}, Threads: []string{}, Files: []string{}, Sites: []int{}, Stacks: []int64{}}
	for _, f := range t.Functions {
		if f.Full == f.Name {
			f.Full = ""
		}
		out.Functions = append(out.Functions, pageFunction{f.Name, f.Full, brief(&f), f.Origin(), group(&f), f.Lang, f.Kind, f.Inlined, shade(f.Name)})
	}
	file := numbering(&out.Files)
	for _, site := range t.Sites {
		out.Sites = append(out.Sites, int(site.Function), file(site.File), site.Line)
	}
	// Once sorted, a stack shares most of its frames with the one before, and only the rest is written.
	slices.SortFunc(t.Stacks, func(a, b calls.Stack) int { return slices.Compare(a.Sites, b.Sites) })
	thread := numbering(&out.Threads)
	var previous []int32
	for _, s := range t.Stacks {
		if s.Size() == 0 {
			continue
		}
		shared := 0
		for shared < min(len(previous), len(s.Sites)) && previous[shared] == s.Sites[shared] {
			shared++
		}
		out.Stacks = append(out.Stacks, int64(thread(t.ThreadName(s.Task))), s.Change(), int64(shared), int64(len(s.Sites)-shared))
		for _, site := range s.Sites[shared:] {
			out.Stacks = append(out.Stacks, int64(site))
		}
		previous = s.Sites
	}
	return out
}

// numbering returns a function that gives a string's index in list, adding it if it is new.
func numbering(list *[]string) func(string) int {
	indexes := map[string]int{}
	return func(s string) int {
		index, known := indexes[s]
		if !known {
			index = len(*list)
			indexes[s], *list = index, append(*list, s)
		}
		return index
	}
}
