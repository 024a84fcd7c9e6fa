// Package profiletest makes profiles with known figures, for the tests of what shows them.
package profiletest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/stack"
)

const period = 10 * time.Millisecond

func newProfile(title string) *stack.Profile {
	return &stack.Profile{Title: title, Mode: "cpu", Period: period, Start: time.Unix(1_700_000_000, 0), Duration: time.Second,
		Metrics: []stack.Metric{{Name: "samples", Unit: "count"}, {Name: "cpu", Unit: "nanoseconds"}}}
}

// add appends a stack, given outermost first, and its ticks.
func add(p *stack.Profile, count int64, task *stack.Task, locations ...*stack.Location) *stack.Sample {
	slices.Reverse(locations)
	for range count {
		p.Timeline = append(p.Timeline, stack.Tick{At: time.Duration(len(p.Timeline)+1) * period, Sample: len(p.Samples), Weight: 1})
	}
	p.Samples = append(p.Samples, stack.Sample{Stack: locations, Task: task, End: stack.Root, Values: []int64{count, count * int64(period)}})
	return &p.Samples[len(p.Samples)-1]
}

func native(m *stack.Module, address uint64, frames ...stack.Frame) *stack.Location {
	for i := range frames {
		f := &frames[i]
		f.Module, f.BuildID, f.Offset, f.Lang, f.Inlined = m.Path, m.BuildID, stack.Hex(address), stack.Native, i < len(frames)-1
	}
	return &stack.Location{Module: m, Address: address, Frames: frames}
}

// Shop has 100 samples, of three threads in two processes, with inlining,
// recursion, a script, a function with no name and a stack that is cut short.
func Shop() *stack.Profile {
	exe := &stack.Module{Path: "/srv/shop", BuildID: "5a0b", Start: 0x401000, End: 0x409000, Offset: 0x1000}
	libc := &stack.Module{Path: "/lib/libc.so.6", BuildID: "c11b", Start: 0x26000, End: 0x190000, Offset: 0x26000}
	var (
		main    = native(exe, 0x401010, stack.Frame{Function: "main", File: "src/main.cc", Line: 12})
		serve   = native(exe, 0x401110, stack.Frame{Function: "serve(int)", Short: "serve", File: "src/serve.cc", Line: 40})
		inParse = stack.Frame{Function: "parse", File: "src/parse.cc", Line: 7}
		parse   = native(exe, 0x401210, inParse)
		again   = native(exe, 0x401220, stack.Frame{Function: "parse", File: "src/parse.cc", Line: 9})
		hash    = native(exe, 0x401230, stack.Frame{Function: "hash", File: "src/hash.h", Line: 3}, inParse)
		memcpy  = native(libc, 0x9a010, stack.Frame{Function: "memcpy"})
		unnamed = native(libc, 0x89144, stack.Frame{Start: 0x89000})
		render  = &stack.Location{Frames: []stack.Frame{{Function: "render", File: "/srv/page.py", Line: 21, Lang: stack.Python}}}

		first  = &stack.Task{PID: 81, TID: 81, Command: "shop", Thread: "shop"}
		worker = &stack.Task{PID: 81, TID: 83, Command: "shop", Thread: "worker"}
		helper = &stack.Task{PID: 90, TID: 90, Command: "helper", Thread: "helper"}
	)
	p := newProfile("./shop --port 80")
	p.Notes = []string{"a note for the reader"}
	add(p, 30, first, main, serve, hash)
	add(p, 15, first, main, serve, parse)
	add(p, 5, first, main, serve, again, again, parse)
	add(p, 10, first, main, memcpy)
	add(p, 25, worker, unnamed, serve, memcpy)
	add(p, 3, worker, memcpy).End = "unreadable stack"
	add(p, 12, helper, main, render)
	return p
}

// Waiting is [Shop] as if its stacks were where it slept, and it never ran.
func Waiting() *stack.Profile {
	p := newProfile("./shop --idle")
	p.Waits = Shop()
	p.Waits.Mode, p.Waits.Notes, p.Waits.Timeline = "wall", nil, nil
	for i := range p.Waits.Samples {
		p.Waits.Samples[i].State = "sleeping in futex"
	}
	return p
}

// HostileTexts are what would act on a terminal, a page or a parser, if written out as they are.
func HostileTexts() []string {
	return []string{
		"\x1b]0;title\a\x1b[2J", "\u009b31m", "one\ntwo 5\r", "semi;colon", "bad\xff\xc0bytes", "nul\x00", "\u202eright\u2028",
		`</script><script>window.hacked=1</script>`, `<img src=x onerror="window.hacked=1">`, `"'&]]><!--<script>`,
		"{{data}}/*script*/", "\uffff\ufffe", "# 7", "%s%n",
	}
}

// Hostile has one sample for each of [HostileTexts], with that text wherever text can go.
func Hostile() *stack.Profile {
	p := newProfile("")
	for i, text := range HostileTexts() {
		p.Title += text
		p.Notes = append(p.Notes, text)
		l := native(&stack.Module{Path: text, BuildID: text}, 1, stack.Frame{Function: text, File: text, Line: 1})
		l.Frames[0].Lang = text
		s := add(p, 1, &stack.Task{PID: 1, TID: i + 1, Command: text, Thread: text}, l)
		s.State, s.End = text, text
	}
	p.Metrics[0] = stack.Metric{Name: p.Title, Unit: p.Title}
	return p
}

// Large has so many distinct stacks, 10 to 40 deep, through 5,000 functions.
func Large(stacks int) *stack.Profile {
	random := rand.New(rand.NewPCG(1, 2))
	locations := make([]*stack.Location, 5000)
	for i := range locations {
		m := &stack.Module{Path: fmt.Sprintf("/lib/lib%d.so", i%7)}
		locations[i] = native(m, uint64(i), stack.Frame{Function: fmt.Sprintf("function_%d", i), File: "big.c", Line: i + 1})
	}
	p, task := newProfile("large"), &stack.Task{PID: 1, TID: 1, Command: "large", Thread: "large"}
	for n := range stacks {
		var path []*stack.Location
		for at, depth := 0, 8+random.IntN(31); len(path) < depth; at = (at*31 + 1 + int(random.ExpFloat64()*0.7)) % len(locations) {
			path = append(path, locations[at])
		}
		// The last two frames spell the stack's number, so no two stacks are the same.
		add(p, 1, task, append(path, locations[n/len(locations)], locations[n%len(locations)])...)
	}
	return p
}
