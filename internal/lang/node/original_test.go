package node

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// In generated, two calls share a line, as after a minifier. It prints its stack as Node.js itself maps it.
const generated = `"use strict";
function block() { console.log("stack", JSON.stringify(new Error().stack)); require("fs").readSync(0, Buffer.alloc(1)) }
/* é😀 */ function outer() { block() } outer();
`

// Line 2 is from lib.ts:10, and line 3 from main.ts:12, and from its column 38 on from main.ts:15.
const generatedMap = `{"version": 3, "sources": ["../src/lib.ts", "../src/main.ts"], "names": [], "mappings": ";AASA;ACEA,sCAGA"}`

func TestSourceMapsAgreeWithNodesOwn(t *testing.T) {
	testprog.Slow(t)
	write := func(path, text string) {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	sources := func(p stack.Process) (places []string) {
		for _, f := range p.Threads[0].Frames {
			if f.Lang == stack.JavaScript && !f.IsLibrary() {
				places = append(places, fmt.Sprintf("%s:%d", f.File, f.Line))
			}
		}
		return places
	}
	for how, reference := range map[string]string{
		"file":   "app.js.map",
		"inline": "data:application/json;charset=utf-8;base64," + base64.StdEncoding.EncodeToString([]byte(generatedMap)),
	} {
		dir := testprog.TempDir(t)
		script, src := filepath.Join(dir, "app.js"), filepath.Join(filepath.Dir(dir), "src")
		write(script, generated+mapComment+reference+"\n")
		write(script+".map", generatedMap)
		p := testprog.Spawn(t, testprog.Command(testprog.Need(t, "node"), "--enable-source-maps", script))
		var theirs string
		if err := json.Unmarshal([]byte(p.Expect("stack ")), &theirs); err != nil {
			t.Fatal(err)
		}
		testprog.Eventually(t, "it reads its input", func() bool { return readsInput(p.PID) })
		got := sources(testprog.Dump(t, p.PID, "--no-lines"))
		if want := fmt.Sprintf("[%[1]s/lib.ts:10 %[1]s/main.ts:12 %[1]s/main.ts:15]", src); fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", how, got, want)
		}
		for _, place := range got {
			if !strings.Contains(theirs, place+":") {
				t.Errorf("%s: Node.js does not have %s: %s", how, place, theirs)
			}
		}
		if how == "file" {
			write(script, "// rebuilt\n"+generated+mapComment+reference+"\n")
			dump := testprog.Dump(t, p.PID, "--no-lines")
			if got := sources(dump); got[0] != script+":2" || !strings.Contains(fmt.Sprint(dump.Warnings), "has changed since it was loaded") {
				t.Errorf("after another build: %v, with warnings %q", got, dump.Warnings)
			}
		}
	}
}

func TestFunctionsOfOneNameAreToldApartByTheirLines(t *testing.T) {
	testprog.Slow(t)
	script := filepath.Join(testprog.TempDir(t), "twins.js")
	const text = `
function inner() {
  function run() {
    console.log("ready");
    require("fs").readSync(0, Buffer.alloc(1));
  }
  return run;
}
function run(captured) {
  [1].forEach(() => {
    inner()(captured);
  });
}
run();
`
	if err := os.WriteFile(script, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	eachNode(t, func(t *testing.T, node string) {
		p := testprog.Spawn(t, testprog.Command(node, script))
		p.Expect("ready")
		testprog.Eventually(t, "it reads its input", func() bool { return readsInput(p.PID) })
		got := testprog.Fpstack(t, "record", "-p", p.PID, "--mode", "wall", "--thread", p.PID, "-d", "200ms", "--no-lines", "--format", "folded")
		if want := ";(anonymous) (twins.js:1);run (twins.js:9);forEach;(anonymous) (twins.js:10);run (twins.js:3);"; !strings.Contains(got.Stdout, want) {
			t.Errorf("no %q in %+v", want, got)
		}
	})
}
