package endtoend_test

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/fpstack/fpstack/internal/testprog"
)

// startAltered runs a copy of a program under another name, with its bytes changed.
func startAltered(t *testing.T, name string, alter func(exe []byte) []byte) *testprog.Program {
	t.Helper()
	dir := testprog.TempDir(t)
	altered := put(t, filepath.Join(dir, "altered"), alter(testprog.ReadFile(t, testprog.C(t, "awkward/names.c"))))
	// Another process makes the copy: one that is forked while we write a file would keep it busy.
	testprog.Must(t, testprog.Command("install", altered, filepath.Join(dir, name)))
	return testprog.Start(t, filepath.Join(dir, name))
}

func TestNamesStayTextInEveryOutput(t *testing.T) {
	const hostile = "\x1b[1m\n;<b>\xff\u009b\u202eend"
	p := startAltered(t, hostile, func(exe []byte) []byte {
		return bytes.ReplaceAll(exe, bytes.Repeat([]byte("X"), len(hostile)), []byte(hostile))
	})
	pid, saved := fmt.Sprint(p.PID), filepath.Join(testprog.TempDir(t), "saved.pb.gz")
	testprog.Fpstack(t, "record", "--mode", "wall", "-d", testprog.Stretched(50*time.Millisecond), "-o", saved, "-p", pid)
	for formats, commands := range map[string][][]any{
		"text json": {
			{"dump", "--args", pid}, {"maps", pid}, {"doctor", pid}, {"trace", "--list", "called*", "-p", pid},
			{"trace", "--events", "called* text=arg1:string", "-d", "50ms", "-p", pid},
		},
		"text json folded html svg speedscope": {{"report", "--by", "thread,line", saved}},
	} {
		for _, command := range commands {
			for format := range strings.FieldsSeq(formats) {
				var r testprog.Result
				testprog.Eventually(t, fmt.Sprint(command, " shows the name as ", format), func() bool {
					r = testprog.Fpstack(t, append(command, "--format", format)...)
					return strings.Contains(r.Stdout, "[1m")
				})
				all := r.Stdout + r.Stderr
				markup := (format == "html" || format == "svg") && strings.Contains(all, ";<b>")
				if !utf8.ValidString(all) || strings.ContainsAny(all, "\x1b\u009b\u202e") || strings.Contains(all, "[1m\n") || markup {
					t.Errorf("%v as %s: %q", command, format, all)
				}
				if format == "json" && json.NewDecoder(strings.NewReader(r.Stdout)).Decode(new(any)) != nil {
					t.Errorf("%v gives no JSON: %q", command, r.Stdout)
				}
			}
		}
	}
}

func TestFilesArePrivateEvenIfTheyWereNot(t *testing.T) {
	p := testprog.Start(t, testprog.C(t, "awkward/names.c"))
	for _, command := range [][]any{{"dump"}, {"record", "-d", "10ms"}, {"trace", "--events", "called*", "-d", "10ms"}} {
		path := filepath.Join(testprog.TempDir(t), "out.txt")
		testprog.Must(t, testprog.Command("install", "-m", "666", os.DevNull, path))
		r := testprog.Fpstack(t, append(command, "-o", path, "-p", p.PID)...)
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%v leaves %v, %v: %+v", command, info.Mode(), err, r)
		}
	}
}

// Profiles are named last of all, when their processes have been let go.
func TestDamageFoundWhileNamingIsToldOnce(t *testing.T) {
	p := startAltered(t, "damaged", func(exe []byte) []byte {
		file, err := elf.NewFile(bytes.NewReader(exe))
		if err != nil {
			t.Fatal(err)
		}
		exe[file.Section(".debug_line").Offset+4] = 99 // its version
		return exe
	})
	for _, command := range [][]any{{"dump"}, {"record", "--mode", "wall", "-d", "50ms"}, {"trace", "called*", "-d", "50ms"}} {
		var said string
		testprog.Eventually(t, fmt.Sprint(command, " shows the function"), func() bool {
			r := testprog.Fpstack(t, append(command, "-p", p.PID)...)
			said = r.Stdout + r.Stderr
			return strings.Contains(r.Stdout, "calledX")
		})
		if strings.Count(said, "damaged DWARF") != 1 {
			t.Errorf("%v says:\n%s", command, said)
		}
	}
}

func TestDeepStacksAreCutWithinACapOnMemory(t *testing.T) {
	testprog.Slow(t)
	p := testprog.Start(t, testprog.C(t, "awkward/deep.c"), "2", "4000000", "irregular")
	p.AwaitBlocked(3)
	r := testprog.Run(t, testprog.Command("/bin/sh", "-c", `ulimit -d 1500000 && exec "$0" --no-lines "$1"`, testprog.StaticBinary(t), fmt.Sprint(p.PID)))
	if strings.Count(r.Stdout, "stack ends early: too deep") != 2 || !strings.Contains(r.Stdout, "_start") {
		t.Errorf("%.2000s%.500s", r.Stdout, r.Stderr)
	}
}
