package report

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/report/dumpview"
	"github.com/fpstack/fpstack/internal/report/hitview"
	"github.com/fpstack/fpstack/internal/stack"
)

// The files in testdata/stored were written by the first release, and are never to be made again.
const storedDir = "testdata/stored/"

func stored(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(storedDir + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func decoded[T any](t *testing.T, data []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// stillSays checks that JSON has all of a stored file. It may have gained fields.
func stillSays(t *testing.T, name string, now []byte) {
	t.Helper()
	gained := cmp.FilterPath(func(p cmp.Path) bool {
		_, inObject := p.Last().(cmp.MapIndex)
		old, _ := p.Last().Values()
		return inObject && !old.IsValid()
	}, cmp.Ignore())
	if diff := cmp.Diff(decoded[any](t, stored(t, name)), decoded[any](t, now), gained); diff != "" {
		t.Errorf("%s (-stored +now):\n%s", name, diff)
	}
}

func TestStoredProfilesOpenWhole(t *testing.T) {
	open := func(name string) *stack.Profile {
		p, err := ReadFile(storedDir + name)
		if err != nil {
			t.Fatal(name, err)
		}
		return p
	}
	for _, name := range []string{"cpu", "idle", "trace"} {
		stillSays(t, name+".json", []byte(written(t, open(name+".pb.gz"), Options{Format: JSON})))
	}
	for _, name := range []string{"cpu.pb.gz", "cpu.folded"} {
		if got := written(t, open(name), Options{Format: Folded}); got != string(stored(t, "cpu.folded")) {
			t.Errorf("%s gives %q", name, got)
		}
	}
}

func TestStoredJSONKeepsItsFields(t *testing.T) {
	rewrite := func(w io.Writer, name string, data []byte) error {
		switch name {
		case "maps.json":
			return dumpview.MapsJSON(w, decoded[*stack.Maps](t, data))
		case "hit.json":
			hit := decoded[*stack.Hit](t, data)
			for name, value := range decoded[struct{ Args map[string]any }](t, data).Args {
				hit.Args = append(hit.Args, stack.HitArg{Name: name, Value: value})
			}
			return hitview.JSON(w, hit)
		case "doctor.json":
			return access.WriteJSON(w, decoded[struct{ Checks []access.Result }](t, data).Checks)
		case "list.json":
			return probe.WriteListJSON(w, decoded[struct{ Probes []probe.Entry }](t, data).Probes)
		}
		return dumpview.JSON(w, decoded[*stack.Dump](t, data))
	}
	for _, name := range []string{"hang.json", "crash.json", "go.json", "maps.json", "hit.json", "doctor.json", "list.json"} {
		var now bytes.Buffer
		if err := rewrite(&now, name, stored(t, name)); err != nil {
			t.Fatal(err)
		}
		stillSays(t, name, now.Bytes())
	}
}
