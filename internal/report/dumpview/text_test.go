package dumpview

import (
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/stack"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := "testdata/" + name + ".txt"
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, _ := os.ReadFile(path)
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s (-want +got; -update rewrites it):\n%s", path, diff)
	}
}

func text(t *testing.T, dump *stack.Dump, options Options) string {
	t.Helper()
	var out strings.Builder
	if err := Text(&out, dump, options); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestGoldenText(t *testing.T) {
	escapes := regexp.MustCompile("\x1b\\[[0-9;]*m")
	for name, dump := range samples() {
		plain := text(t, dump, Options{Width: 100})
		golden(t, name, plain)
		if colored := text(t, dump, Options{Width: 100, Color: true}); colored == plain || escapes.ReplaceAllString(colored, "") != plain {
			t.Errorf("%s: colour does not just paint the same text:\n%s", name, colored)
		}
	}
	golden(t, "tree-full", text(t, samples()["tree"], Options{Full: true}))
	golden(t, "go-internals", text(t, samples()["go"], Options{Internals: true}))
}

func TestGoldenMaps(t *testing.T) {
	mappings := []stack.Mapping{
		{Start: 0x400000, End: 0x452000, Perm: "r-xp", Offset: 0x1000, Path: "/srv/app", Deleted: true, Resident: 0x30000, Flags: []string{"rd", "ex"}},
		{Start: 0x7f0000000000, End: 0x7f0040000000, Perm: "rw-p", Resident: 1 << 20, Swapped: 3 << 19, Flags: []string{"rd", "wr", "dd"}},
	}
	address := &stack.Address{Address: 0x400010, Readable: true, Page: stack.PageResident, Module: "/srv/app", Offset: 0x1010, Symbol: "main+0x10"}
	var out strings.Builder
	for _, maps := range []stack.Maps{{Mappings: mappings}, {Address: address, Mappings: mappings[:1]}, {Address: &stack.Address{Reason: "unmapped"}}} {
		if err := MapsText(&out, &maps, Options{}); err != nil {
			t.Fatal(err)
		}
	}
	golden(t, "maps", out.String())
}

func TestLongStackKeepsBothEnds(t *testing.T) {
	var calls []string
	for i := range 1000 {
		calls = append(calls, "step"+strconv.Itoa(i)+" a.c:1")
	}
	dump := dumpOf(stack.Process{Threads: []stack.Thread{{Frames: frames(calls...)}}})
	got := text(t, dump, Options{})
	if !regexp.MustCompile(`(?s)#0 +step0 .*#59 +step59 .*… 920 more frames.*#980 step980 .*#999 step999 `).MatchString(got) {
		t.Error(got)
	}
	if lines := strings.Count(text(t, dump, Options{Full: true}), " step"); lines != 1000 {
		t.Errorf("--full shows %d frames", lines)
	}
}

func TestRecursionShowsTheValuesOfItsFirstTurns(t *testing.T) {
	deep := slices.Repeat(frames("descend a.c:1"), 100)
	for i := range deep {
		deep[i].Args = []stack.Variable{{Name: "depth", Value: strconv.Itoa(100 - i)}}
	}
	got := text(t, dumpOf(stack.Process{Threads: []stack.Thread{{Frames: deep}}}), Options{})
	if !regexp.MustCompile(`(?s)depth = 100\n.*depth = 99\n.*depth = 98\n  ↻ recursion: #2 comes 98 times, down to #99\n$`).MatchString(got) {
		t.Error(got)
	}
}

// FuzzFold checks that the runs, written out again, are the stack.
func FuzzFold(f *testing.F) {
	f.Add([]byte("xababababay"))
	f.Add([]byte("aaaaaabaaaaaabaaaaaabaaaaaab"))
	f.Fuzz(func(t *testing.T, stack []byte) {
		var places, unfolded []int32
		for _, b := range stack {
			places = append(places, int32(b%4))
		}
		for _, r := range unroll(fold(places)) {
			unfolded = append(unfolded, slices.Repeat(places[r.start:r.start+r.length], r.repeats)...)
		}
		if !slices.Equal(places, unfolded) {
			t.Errorf("%v unfolds to %v", places, unfolded)
		}
	})
}

func BenchmarkWrite(b *testing.B) {
	var threads, goroutines stack.Process
	shared := slices.Concat(lockFrames, frames("request bank.c:52"), threadBottom)
	for i := range 1001 {
		threads.Threads = append(threads.Threads, sleeper(i+1, "worker", mutex("ledger", 1), shared))
	}
	for i := range 100_000 {
		goroutines.Goroutines = append(goroutines.Goroutines, stack.Coroutine{ID: uint64(i), State: "chan receive", Frames: shared})
	}
	for name, dump := range map[string]*stack.Dump{"1001-threads": dumpOf(threads), "100000-goroutines": dumpOf(goroutines), "200000-frames": overflow()} {
		for format, write := range map[string]func() error{
			"text": func() error { return Text(io.Discard, dump, Options{}) },
			"json": func() error { return JSON(io.Discard, dump) },
		} {
			b.Run(fmt.Sprint(name, "/", format), func(b *testing.B) {
				for b.Loop() {
					if err := write(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
