package node

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/testprog"
)

func TestAServiceWithStuckRequests(t *testing.T) {
	testprog.Slow(t)
	eachNode(t, func(t *testing.T, node string) {
		p := testprog.Start(t, node, fixture(t, "service.js"))
		var notes string
		testprog.Eventually(t, "its loop is idle", func() bool {
			notes = strings.Join(testprog.Dump(t, p.PID, "--no-lines").Notes, "\n")
			return strings.Contains(notes, fmt.Sprint("thread ", p.PID, " "))
		})
		if !strings.Contains(notes, "1 server, 1 worker or message port, 100 TCP connections") || !strings.Contains(notes, "--async") {
			t.Errorf("the notes are %q", notes)
		}
		dump, chains, names := testprog.Dump(t, p.PID, "--no-lines", "--async"), map[string]int{}, []string{}
		for _, task := range dump.Tasks {
			chain := ""
			for _, f := range task.Frames {
				chain += fmt.Sprint(f.Function, ":", f.Line, " ")
			}
			if strings.HasSuffix(task.Frames[0].File, "service.js") {
				chains[chain]++
			}
		}
		if diff := cmp.Diff(map[string]int{"Orders.query:9 load:14 handle:21 ": 50}, chains); diff != "" {
			t.Errorf("the chains (-want +got):\n%s", diff)
		}
		for _, thread := range dump.Threads {
			if thread.RuntimeName != "" {
				names = append(names, thread.RuntimeName)
			}
		}
		slices.Sort(names)
		if !slices.Equal(names, []string{"image resizer, the first", "worker 2"}) {
			t.Errorf("the threads are %q", names)
		}
		if picked := testprog.Dump(t, p.PID, "--no-lines", "--thread", "the first$").Threads; len(picked) != 1 {
			t.Errorf("--thread picks %d", len(picked))
		}
	})
}

// Each @ stands before a parenthesis that is A's.
func TestMethodsAreFoundInTheirClass(t *testing.T) {
	for _, source := range []string{
		"class A { m@() { f(); } static async *n@(a = g()) {} }  h();",
		"class A extends f({ m() {} }) { m@() { return /[}/]\\}/.test('}') / 2 } } // }",
		"class A { m@() { `}${ { a() {} } }${`}`}`; /* } */ } n@() {} }",
		"x.class\ny\n{ f() }; x = class extends B { m() {} }; ({ class: 1, m() {} })",
		"class A { m() { if (x) /}/.test(y) } n() {} }", // misread, so there are none
	} {
		want, parts, at := map[int64]string{}, strings.Split(source, "@"), 0
		for _, part := range parts[:len(parts)-1] {
			at += len(part)
			want[int64(at)] = "A"
		}
		if diff := cmp.Diff(want, findMethods(utf16.Encode([]rune(strings.Join(parts, ""))))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", source, diff)
		}
	}
}

func FuzzMethods(f *testing.F) {
	f.Add("class A { m() { `${/}/}` } }")
	f.Fuzz(func(t *testing.T, source string) {
		text := utf16.Encode([]rune(source))
		for at := range findMethods(text) {
			if text[at] != '(' {
				t.Errorf("a method starts at %d", at)
			}
		}
	})
}
