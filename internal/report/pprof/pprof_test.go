package pprof

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	runtimepprof "runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/pprof/profile"

	"github.com/fpstack/fpstack/internal/report/profiletest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// viaLibrary has Google's package check a profile and write it anew, without what it does not know.
func viaLibrary(data []byte) (*profile.Profile, *stack.Profile) {
	theirs := must(profile.ParseData(data))
	var again bytes.Buffer
	must(0, theirs.WriteUncompressed(&again))
	return theirs, must(Parse(again.Bytes()))
}

func TestRoundTripLosesOnlyTheTimeline(t *testing.T) {
	for _, want := range []*stack.Profile{profiletest.Shop(), profiletest.Waiting()} {
		want.Timeline = nil
		if diff := cmp.Diff(want, must(Parse(encode(want)))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestNamesSurviveAnotherWriter(t *testing.T) {
	want := profiletest.Shop()
	_, got := viaLibrary(encode(want))
	byLabel := cmp.Transformer("label", func(f stack.Frame) []any { return []any{f.Label(), f.Function, f.File, f.Line, f.Inlined} })
	if diff := cmp.Diff(want.Samples, got.Samples, byLabel); diff != "" {
		t.Error(diff)
	}
}

func TestDropsTheFramesThatTheLibraryDoes(t *testing.T) {
	whole := encode(profiletest.Shop())
	labels := func(p *stack.Profile) (all []string) {
		for _, s := range p.Samples {
			for _, l := range s.Stack {
				for _, f := range l.Frames {
					all = append(all, f.Label())
				}
			}
			all = append(all, "|")
		}
		return all
	}
	for _, c := range [][2]string{{"hash", ""}, {"serve|hash", ""}, {"serve|hash", "s.*"}} {
		theirs := must(profile.ParseData(whole))
		read := func() []string {
			var data bytes.Buffer
			must(0, theirs.WriteUncompressed(&data))
			return labels(must(Parse(data.Bytes())))
		}
		before := read()
		theirs.DropFrames, theirs.KeepFrames = c[0], c[1]
		got := read()
		must(0, theirs.RemoveUninteresting())
		theirs.DropFrames = ""
		if want := read(); !slices.Equal(got, want) || slices.Equal(want, before) {
			t.Errorf("%q: got %q, want %q", c, got, want)
		}
	}
}

func TestGoToolPprofReadsOurs(t *testing.T) {
	testprog.Slow(t)
	var data bytes.Buffer
	must(0, Write(&data, profiletest.Shop()))
	path := filepath.Join(t.TempDir(), "shop.pb.gz")
	must(0, os.WriteFile(path, data.Bytes(), 0o600))
	for view, patterns := range map[string][]string{
		"-top":  {`File: shop`, `Build ID: 5a0b`, `30 +30.00% .* hash \(inline\)`, `0 +0% .* 75 +75.00% +serve`, `libc.so.6\+0x89000`},
		"-tags": {`28 \( *28.00%\): worker`, `12 \( *12.00%\): helper`, `88 \( *88.00%\): 81`},
		"-raw":  {`0x401230 M=1 hash src/hash.h:3`, `0x401000/0x409000/0x1000 /srv/shop 5a0b \[FN\]\[FL\]\[LN\]\[IN\]`, `Period: 10000000`},
	} {
		out := testprog.Must(t, exec.Command("go", "tool", "pprof", view, path))
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(out) {
				t.Errorf("pprof %s lacks %s:\n%s", view, pattern, out)
			}
		}
	}
}

func TestGoToolPprofKeepsAScriptsNamesAndProgram(t *testing.T) {
	testprog.Slow(t)
	p := profiletest.Shop()
	memcpy := p.Samples[3].Stack[0]
	names := []string{"<module>", "<lambda>", "<genexpr>", "get [x](y)"}
	p.Samples = p.Samples[:len(names)]
	for i, name := range names {
		script := &stack.Location{Frames: []stack.Frame{{Function: name, File: "job.py", Line: 2, StartLine: 1, Lang: stack.Python}}}
		p.Samples[i].Stack, p.Samples[i].Task = []*stack.Location{memcpy, script}, &stack.Task{PID: 1, TID: 1, Command: "python3"}
	}
	path := filepath.Join(t.TempDir(), "job.pb")
	must(0, os.WriteFile(path, encode(p), 0o600))
	out := testprog.Must(t, exec.Command("go", "tool", "pprof", "-top", path))
	for _, want := range append(names, "File: python3") {
		if !strings.Contains(out, want+"\n") {
			t.Errorf("pprof lacks %q:\n%s", want, out)
		}
	}
	if diff := cmp.Diff(p.Samples, must(Parse(encode(p))).Samples); diff != "" {
		t.Error(diff)
	}
}

func TestIncidentsSurviveAnotherWriter(t *testing.T) {
	want := profiletest.Shop()
	want.Incidents = []stack.Incident{{Time: want.Start.Add(time.Second), Length: 2 * time.Second, Kind: "stall", Summary: `worker in "flush"`}}
	if _, got := viaLibrary(encode(want)); !cmp.Equal(want.Incidents, got.Incidents) || !cmp.Equal(want.Notes, got.Notes) {
		t.Errorf("%+v, with notes %q", got.Incidents, got.Notes)
	}
}

// TestWeReadTheGoRuntimes compares our reading of the runtime's own encoder with the library's.
func TestWeReadTheGoRuntimes(t *testing.T) {
	for _, kind := range []string{"goroutine", "allocs"} {
		var data bytes.Buffer
		must(0, runtimepprof.Lookup(kind).WriteTo(&data, 0))
		theirs, ours := must(profile.ParseData(data.Bytes())), must(Parse(inflate(&data)))
		var want, got []any
		for _, s := range theirs.Sample {
			want = append(want, s.Value)
			for _, l := range s.Location {
				for _, line := range l.Line {
					want = append(want, l.Address, line.Function.Name, line.Function.Filename, int(line.Line))
				}
			}
		}
		for _, s := range ours.Samples {
			got = append(got, s.Values)
			for _, l := range s.Stack {
				for _, f := range l.Frames {
					got = append(got, l.Address, f.Function, f.File, f.Line)
				}
			}
		}
		if diff := cmp.Diff(want, got); diff != "" || kind == "goroutine" && len(got) == 0 {
			t.Errorf("%s: %d values\n%s", kind, len(got), diff)
		}
		if shown := ours.Metrics[ours.Shown].Name; shown != map[string]string{"goroutine": "goroutine", "allocs": "alloc_space"}[kind] {
			t.Errorf("%s shows %s", kind, shown)
		}
	}
}

func inflate(data io.Reader) []byte { return must(io.ReadAll(must(gzip.NewReader(data)))) }

func TestHostileTextIsValidForTheLibrary(t *testing.T) {
	theirs, _ := viaLibrary(encode(profiletest.Hostile()))
	for _, f := range theirs.Function {
		if !utf8.ValidString(f.Name) {
			t.Errorf("%q is not UTF-8", f.Name)
		}
	}
}

func TestBothNamesAreSetAndComeBack(t *testing.T) {
	want := profiletest.Shop()
	f := &want.Samples[0].Stack[0].Frames[0]
	f.Function, f.Short = "_Run(int)", "_Run" // it only looks mangled
	if got := must(Parse(encode(want))).Samples[0].Stack[0].Frames[0]; got.Function != f.Function || got.Short != f.Short {
		t.Errorf("%+v", got)
	}
	for _, f := range must(profile.ParseData(encode(want))).Function {
		if f.Name == "" || f.SystemName == "" {
			t.Errorf("%+v", f)
		}
	}
}

func TestAnIDMeansOneThing(t *testing.T) {
	for _, kind := range []int{profileMapping, profileFunction, profileLocation} {
		for id := range uint64(2) {
			if _, err := Parse(encode(profiletest.Shop()).bytes(kind, message{}.number(anyID, id))); err == nil || !strings.Contains(err.Error(), "not unique") {
				t.Errorf("field %d, ID %d: %v", kind, id, err)
			}
		}
	}
}

func TestACostlyPatternDropsNothing(t *testing.T) {
	p := profiletest.Shop()
	p.Samples[0].Stack[0].Frames[0].Function = strings.Repeat("x", 1<<20)
	for _, pattern := range []string{strings.Repeat("x", maxPattern+1), strings.Repeat("(x?){1000}", 10)} {
		data := encode(p)
		var d decoder
		index := uint64(0)
		for f := range d.fields(data) {
			if f.id == profileString {
				index++
			}
		}
		testprog.Capped(t, 32, func() {
			got := must(Parse(data.bytes(profileString, []byte(pattern)).number(profileDropFrames, index)))
			if !strings.Contains(strings.Join(got.Notes, ""), "too costly") {
				t.Errorf("%.20s: %q", pattern, got.Notes)
			}
		})
	}
}
