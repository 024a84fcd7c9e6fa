package dumpview

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fpstack/fpstack/internal/stack"
)

func roundTrip(t *testing.T, dump *stack.Dump) (text string, back *stack.Dump) {
	t.Helper()
	var out bytes.Buffer
	if err := JSON(&out, dump); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(out.Bytes(), &back); err != nil {
		t.Fatalf("%v in %s", err, &out)
	}
	if strings.ContainsFunc(out.String(), func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
		t.Errorf("a terminal could act on %q", &out)
	}
	return out.String(), back
}

// fill sets every field that has a JSON name, so that one which the encoder forgets is noticed.
func fill(v reflect.Value) {
	if v.Type() == reflect.TypeFor[time.Time]() {
		v.Set(reflect.ValueOf(time.Unix(1e9, 0).UTC()))
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).Tag.Get("json") != "-" {
				fill(v.Field(i))
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			fill(v.Index(i))
		}
	case reflect.Map:
		value := reflect.New(v.Type().Elem()).Elem()
		fill(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("pc"), value)
	case reflect.String:
		v.SetString("text")
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(stack.Schema).Convert(v.Type()))
	}
}

func TestJSONIsWhatTheTagsSay(t *testing.T) {
	dumps := samples()
	dumps["every field"] = &stack.Dump{}
	fill(reflect.ValueOf(dumps["every field"]).Elem())
	shared := frames("main a.c:1")
	dumps["shared frames"] = dumpOf(stack.Process{Threads: []stack.Thread{{Frames: shared}, {}, {Frames: shared}, {Frames: shared[:0]}}})
	delete(dumps, "overflow") // only slow
	delete(dumps, "go")
	for name, dump := range dumps {
		text, back := roundTrip(t, dump)
		if diff := cmp.Diff(dump, back, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-written +read):\n%s", name, diff)
		}
		if strings.Contains(text, ":null") {
			t.Errorf("%s has a null:\n%s", name, text)
		}
	}
}

func FuzzJSONText(f *testing.F) {
	f.Add("plain")
	f.Add("\"\\\x00\x7f\xff\u0085\u2028\U000e0001")
	f.Fuzz(func(t *testing.T, name string) {
		_, back := roundTrip(t, dumpOf(stack.Process{Name: name, Crash: &stack.Crash{Message: name}}))
		if p, want := back.Processes[0], string([]rune(name)); p.Name != want || p.Crash.Message != want {
			t.Errorf("%q came back as %q and %q", name, p.Name, p.Crash.Message)
		}
	})
}
