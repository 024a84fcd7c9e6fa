// Package archive is the directory that fpstack watch writes, and fpstack report reads.
package archive

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A Kind is what a file holds.
type Kind string

// The kinds of file.
const (
	Period   Kind = "period"   // the profile of one
	Incident Kind = "incident" // its profile with its entry, or its dump
	Dump     Kind = "dump"     // one that was asked for
	Unsent   Kind = "unsent"   // a period as it is to be pushed
)

const timeLayout = "20060102T150405.000000Z"

// Name returns the name of a file, which sorts by time within its kind. ending is such as ".pb.gz".
func Name(kind Kind, at time.Time, ending string) string {
	return "fpstack-" + string(kind) + "-" + at.UTC().Format(timeLayout) + ending
}

// An Entry is a file that has such a name.
type Entry struct {
	Path   string
	Kind   Kind
	Time   time.Time
	Ending string
}

func parseName(name string) (e Entry, ok bool) {
	rest, ours := strings.CutPrefix(name, "fpstack-")
	kind, rest, _ := strings.Cut(rest, "-")
	if !ours || len(rest) < len(timeLayout) {
		return e, false
	}
	at, err := time.Parse(timeLayout, rest[:len(timeLayout)])
	e = Entry{Kind: Kind(kind), Time: at, Ending: rest[len(timeLayout):]}
	return e, err == nil && slices.Contains([]Kind{Period, Incident, Dump, Unsent}, e.Kind) && slices.Contains([]string{".pb.gz", ".json", ".txt"}, e.Ending)
}

// List returns the files that watch wrote in a directory, oldest first, and the paths of the other files.
func List(dir string) (ours []Entry, others []string, err error) {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		path := filepath.Join(dir, file.Name())
		if e, ok := parseName(file.Name()); ok && file.Type().IsRegular() {
			e.Path = path
			ours = append(ours, e)
		} else if !file.IsDir() {
			others = append(others, path)
		}
	}
	slices.SortStableFunc(ours, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	return ours, others, err
}

// Keep bounds what a directory holds. A zero is no bound.
type Keep struct {
	Age  time.Duration
	Size int64
}

// prune deletes the oldest of our files until the rest are within bounds. The newest period always stays.
func (k Keep) prune(dir string, now time.Time) {
	entries, _, _ := List(dir)
	var total int64
	havePeriod := false
	for _, e := range slices.Backward(entries) {
		info, err := os.Lstat(e.Path)
		if err != nil {
			continue
		}
		total += info.Size()
		if havePeriod && (k.Size > 0 && total > k.Size || k.Age > 0 && now.Sub(info.ModTime()) > k.Age) {
			_ = os.Remove(e.Path) // if it fails, the next period tries again
		}
		havePeriod = havePeriod || e.Kind == Period
	}
}
