package report

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/report/profiletest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var formats = []Format{Text, JSON, Folded, Pprof, HTML, SVG, Speedscope}

func written(t testing.TB, p *stack.Profile, o Options) string {
	t.Helper()
	var out strings.Builder
	if err := WriteProfile(&out, p, o); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// changed is a comparison in which hash has grown and the worker is gone.
func changed(t *testing.T) *stack.Profile {
	now := profiletest.Shop()
	now.Samples[0].Values[0], now.Samples[4].Values[0] = 60, 0
	p, err := Compare(now, profiletest.Shop(), false)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestGolden(t *testing.T) {
	shop := profiletest.Shop()
	for name, test := range map[string]struct {
		*stack.Profile
		Options
	}{
		"shop.txt":             {shop, Options{}},
		"callee.txt":           {shop, Options{Invert: true}},
		"line.txt":             {shop, Options{Lines: true, FullNames: true}},
		"thread.txt":           {shop, Options{Threads: true, Processes: true}},
		"pruned.txt":           {shop, Options{MinPercent: new(20.0)}},
		"color.txt":            {shop, Options{Color: true, Width: 60}},
		"waits.txt":            {profiletest.Waiting(), Options{}},
		"large.txt":            {profiletest.Large(2000), Options{}},
		"changed.txt":          {changed(t), Options{}},
		"changed.folded":       {changed(t), Options{}},
		"shop.folded":          {shop, Options{}},
		"thread.folded":        {shop, Options{Threads: true}},
		"shop.json":            {shop, Options{}},
		"shop.speedscope.json": {shop, Options{}},
		"shop.svg":             {shop, Options{}},
	} {
		test.Format, _ = ChooseFormat("", name)
		got, path := written(t, test.Profile, test.Options), filepath.Join("testdata", "golden", name)
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(path)
		if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
			t.Errorf("%s (%v); if the change is meant, run with -update:\n%s", name, err, diff)
		}
	}
}

func TestEveryFormatTakesAnEmptyProfile(t *testing.T) {
	for _, format := range formats {
		out := written(t, &stack.Profile{Metrics: profiletest.Shop().Metrics}, Options{Format: format})
		if format == Folded && out != "" || format != Folded && out == "" || format != HTML && strings.Contains(out, "NaN") {
			t.Errorf("%s: %q", format, out)
		}
	}
}

func TestSpeedscopeAlwaysHasAProfileToOpen(t *testing.T) {
	got := written(t, &stack.Profile{Metrics: profiletest.Shop().Metrics}, Options{Format: Speedscope})
	if !strings.Contains(got, `"samples":[],"weights":[]`) {
		t.Error(got)
	}
}

func TestADifferenceTellsAThreadFromAFunctionOfItsName(t *testing.T) {
	p := profiletest.Shop()
	p.Samples = p.Samples[5:6]
	p.Samples[0].End, p.Samples[0].Task.Thread = stack.Root, "memcpy"
	both, err := Compare(p, profiletest.Shop(), false)
	if err != nil {
		t.Fatal(err)
	}
	if got := written(t, both, Options{Format: JSON, Threads: true}); !strings.Contains(got, `"lang":"native","self":3,"children":3,"base_self":38`) {
		t.Error(got)
	}
}

func TestATraceOfOneProbeIsOnlyItsTree(t *testing.T) {
	p := profiletest.Shop()
	p.Mode, p.Samples, p.Metrics[1], p.Shown = "trace", p.Samples[3:5], stack.Metric{Name: "size", Unit: "bytes"}, 1
	if got := written(t, p, Options{}); strings.Contains(got, "Hottest") || !strings.Contains(got, ": size sums to 334 MiB over 1 s\n") {
		t.Error(got)
	}
}

func TestAProgramThatNeverRanShowsItsWaits(t *testing.T) {
	for _, format := range []Format{Text, JSON, HTML, SVG, Speedscope} {
		if !strings.Contains(written(t, profiletest.Waiting(), Options{Format: format}), "sleeping in futex") {
			t.Errorf("%s does not say where it waited", format)
		}
	}
}

func TestHostileTextStaysText(t *testing.T) {
	all := Options{Lines: true, Threads: true, Processes: true, States: true}
	for _, all.Format = range formats {
		out := written(t, profiletest.Hostile(), all)
		if all.Format == Pprof {
			back, err := ReadProfile(strings.NewReader(out))
			if err != nil {
				t.Fatal(err)
			}
			out = written(t, back, Options{})
		}
		if i := strings.IndexFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }); i >= 0 || !utf8.ValidString(out) {
			t.Errorf("%s holds a control character or a stray byte: %.40q", all.Format, out[max(i, 0):])
		}
		if strings.Contains(out, "\ntwo") {
			t.Errorf("%s: a name began a line", all.Format)
		}
		switch all.Format {
		case JSON, Speedscope:
			if !json.Valid([]byte(out)) {
				t.Errorf("%s is not JSON", all.Format)
			}
		case SVG:
			checkSVG(t, out)
		case Folded:
			lines := testprog.Folded(t, out)
			for line, count := range lines {
				if count != 1 || strings.Count(line, ";") != 4 || len(lines) != len(profiletest.HostileTexts()) {
					t.Errorf("one of %d folded lines is %q %d", len(lines), line, count)
				}
			}
		}
	}
}

func TestJSONKeepsNamesExact(t *testing.T) {
	var got struct{ Frames []stack.Frame }
	if err := json.Unmarshal([]byte(written(t, profiletest.Hostile(), Options{Format: JSON})), &got); err != nil {
		t.Fatal(err)
	}
	for i, text := range profiletest.HostileTexts() {
		if name := got.Frames[i].Function; name != text && utf8.ValidString(text) {
			t.Errorf("%q became %q", text, name)
		}
	}
}

func checkSVG(t *testing.T, picture string) {
	known := regexp.MustCompile(`^(svg|g|rect|text|title)$`)
	for decoder := xml.NewDecoder(strings.NewReader(picture)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		if start, ok := token.(xml.StartElement); ok && !known.MatchString(start.Name.Local) {
			t.Errorf("the picture has a <%s>", start.Name.Local)
		}
	}
}

func TestVeryDeepStacks(t *testing.T) {
	p, err := ReadProfile(strings.NewReader("main;" + strings.Repeat("even;odd;", 50_000) + "leaf 3\n"))
	if err != nil {
		t.Fatal(err)
	}
	for _, format := range []Format{Text, SVG} {
		if out := written(t, p, Options{Format: format}); len(out) > 4000 || !strings.Contains(out, "leaf") {
			t.Errorf("%s does not fold the recursion: %d bytes", format, len(out))
		}
	}
}

func TestSpeedscopeKeepsTheUnitsThatItKnows(t *testing.T) {
	p := profiletest.Shop()
	p.Metrics[p.Shown], p.Timeline = stack.Metric{Name: "delay", Unit: "microseconds"}, nil
	if got := written(t, p, Options{Format: Speedscope}); !strings.Contains(got, `"unit":"microseconds"`) {
		t.Error(got)
	}
}

// TestSpeedscopeRules holds the output to the format's specification, and each thread's timeline to the ticks.
func TestSpeedscopeRules(t *testing.T) {
	p := profiletest.Shop()
	p.Timeline = []stack.Tick{{At: 10 * time.Millisecond, Sample: 0, Weight: 1}, {At: 10 * time.Millisecond, Sample: 4, Weight: 1},
		{At: 21 * time.Millisecond, Sample: 3, Weight: 1}, {At: 100 * time.Millisecond, Sample: 0, Weight: 2}}
	var file struct {
		Schema         string `json:"$schema"`
		Name, Exporter string
		Shared         struct{ Frames []struct{ Name, File string } }
		Profiles       []struct {
			Type, Name, Unit     string
			StartValue, EndValue time.Duration
			Samples              [][]int
			Weights              []time.Duration
		}
	}
	decoder := json.NewDecoder(strings.NewReader(written(t, p, Options{Format: Speedscope})))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&file); err != nil || file.Schema != "https://www.speedscope.app/file-format-schema.json" {
		t.Fatal(err, file.Schema)
	}
	var got []string
	for _, thread := range file.Profiles {
		if thread.Type != "sampled" || thread.Unit != "nanoseconds" || len(thread.Samples) != len(thread.Weights) {
			t.Fatalf("%+v", thread)
		}
		got = append(got, thread.Name)
		at := thread.StartValue
		for i, frames := range thread.Samples {
			at += thread.Weights[i]
			line := "until " + at.String()
			for _, frame := range frames {
				line += " " + file.Shared.Frames[frame].Name
			}
			got = append(got, line)
		}
		if at != thread.EndValue {
			t.Errorf("%s ends at %v, and its weights at %v", thread.Name, thread.EndValue, at)
		}
	}
	want := []string{"shop (tid 81)", "until 10ms main serve parse hash", "until 20ms main memcpy", "until 80ms", "until 100ms main serve parse hash",
		"worker (tid 83)", "until 10ms libc.so.6+0x89000 serve memcpy"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestCompare(t *testing.T) {
	total := func(now, base *stack.Profile, normalize bool) calls.Weight {
		p, err := Compare(now, base, normalize)
		if err != nil {
			t.Fatal(err)
		}
		return calls.Flatten(p, calls.Options{}).Total
	}
	// Each of the base's samples scales to a twentieth, and still none of the total is lost.
	if got := total(profiletest.Shop(), profiletest.Large(2000), true); got != (calls.Weight{Value: 100, Base: 100}) {
		t.Errorf("normalized: %+v", got)
	}
	faster := profiletest.Shop()
	faster.Period /= 10
	if got := total(profiletest.Shop(), faster, false); got != (calls.Weight{Value: 100, Base: 10}) {
		t.Errorf("at another rate: %+v", got)
	}
	longer := profiletest.Shop()
	longer.Duration *= 3
	if p, _ := Compare(longer, profiletest.Shop(), false); !strings.Contains(strings.Join(p.Notes, ""), "--normalize") {
		t.Errorf("runs of different lengths are not pointed out: %q", p.Notes)
	}
	heap := &stack.Profile{Metrics: []stack.Metric{{Name: "space", Unit: "bytes"}}}
	for want, base := range map[string]*stack.Profile{"cannot be compared": heap, "already a difference": changed(t), "no samples": profiletest.Waiting()} {
		if _, err := Compare(profiletest.Shop(), base, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func BenchmarkWrite(b *testing.B) {
	p := profiletest.Large(100_000)
	for _, format := range formats {
		b.Run(string(format), func(b *testing.B) {
			var out bytes.Buffer
			for b.Loop() {
				out.Reset()
				if err := WriteProfile(&out, p, Options{Format: format}); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(out.Len())/1e6, "MB")
		})
	}
}
