package archive

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/report/pprof"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

var noon = time.Date(2026, 12, 30, 12, 0, 0, 0, time.UTC)

func period(minute int, function string) *stack.Profile {
	location := &stack.Location{Frames: []stack.Frame{{Function: function, Lang: stack.Native}}}
	return &stack.Profile{
		Mode: "cpu", Metrics: []stack.Metric{{Name: "samples", Unit: "count"}}, Start: noon.Add(time.Duration(minute) * time.Minute), Duration: time.Minute,
		Samples: []stack.Sample{{Stack: []*stack.Location{location}, Values: []int64{1}}},
	}
}

func save(w *Writer, p *stack.Profile) {
	w.Save(Name(Period, p.Start, ".pb.gz"), func(out io.Writer) error { return pprof.Write(out, p) })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPeriodsAreMergedAndADamagedOneSkipped(t *testing.T) {
	dir := t.TempDir()
	w, err := NewWriter(dir, Keep{}, func(line string) { t.Error(line) })
	check(t, err)
	for minute, function := range []string{"a", "b", "a", "a"} {
		save(w, period(minute, function))
	}
	check(t, w.Close())
	damaged := filepath.Join(dir, Name(Period, noon.Add(3*time.Minute), ".pb.gz"))
	check(t, os.Truncate(damaged, 20))
	for span, want := range map[Span][]int64{{}: {2, 1}, {Since: noon.Add(70 * time.Second)}: {1, 1}, {Until: noon.Add(time.Minute)}: {1}} {
		var skipped []string
		p, err := (&Reader{Span: span, Skipped: func(path string, _ error) { skipped = append(skipped, path) }}).Read([]string{dir})
		check(t, err)
		var got []int64
		for _, s := range p.Samples {
			got = append(got, s.Values[0])
		}
		if !slices.Equal(got, want) || slices.Contains(skipped, damaged) != span.Until.IsZero() {
			t.Errorf("%v: the counts are %v, and it skipped %q", span, got, skipped)
		}
		if span == (Span{}) && (len(p.Timeline) != 3 || p.Timeline[2].At != 3*time.Minute || p.Duration != 3*time.Minute) {
			t.Errorf("over %v, the timeline is %v", p.Duration, p.Timeline)
		}
	}
}

func TestKeepDeletesOnlyOurOldestFiles(t *testing.T) {
	for _, keep := range []Keep{{Size: 250}, {Age: 150 * time.Minute}} {
		dir := t.TempDir()
		names := []string{"notes.txt", "fpstack-period-mine.pb.gz", Name(Period, noon, ".pb.gz.bak")}
		for hour := range 4 {
			names = append(names, Name(Period, noon.Add(time.Duration(hour)*time.Hour), ".pb.gz"))
		}
		for i, name := range names {
			written := noon.Add(time.Duration(i-3) * time.Hour)
			check(t, os.WriteFile(filepath.Join(dir, name), make([]byte, 100), 0o600))
			check(t, os.Chtimes(filepath.Join(dir, name), written, written))
		}
		keep.prune(dir, noon.Add(4*time.Hour))
		ours, others, _ := List(dir)
		if len(others) != 3 || len(ours) != 2 || !ours[0].Time.Equal(noon.Add(2*time.Hour)) {
			t.Errorf("%+v leaves %v and %v", keep, ours, others)
		}
	}
}

func TestAFullDiskIsWaitedOut(t *testing.T) {
	testprog.Slow(t)
	testprog.NeedRoot(t)
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=64k"); err != nil {
		testprog.Missing(t, "a tmpfs cannot be mounted: %v", err)
	}
	defer func() { _ = unix.Unmount(dir, unix.MNT_DETACH) }()
	check(t, os.WriteFile(dir+"/filler", make([]byte, 64<<10), 0o600))
	said := make(chan string, 8)
	w, err := NewWriter(dir, Keep{}, func(line string) { said <- line })
	check(t, err)
	save(w, period(0, "a"))
	save(w, period(1, "a"))
	if line := <-said; !strings.Contains(line, "no space left") {
		t.Error(line)
	}
	check(t, os.Remove(dir+"/filler"))
	<-said
	ours, others, _ := List(dir)
	check(t, w.Close())
	if len(ours) != 2 || len(others) != 0 {
		t.Errorf("there are %v and %v", ours, others)
	}
}
