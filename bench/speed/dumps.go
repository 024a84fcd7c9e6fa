package main

import (
	"fmt"
	"maps"
	"strconv"
)

// levels expects each of the target's thirty functions.
func levels(times int) expected {
	e := expected{}
	for i := range usualDepth {
		e[fmt.Sprintf("level_%c%d", 'a'+i/5, 1+i%5)] = times
	}
	return e
}

// frames is what a dump that lists every frame of every thread must hold.
func (s shape) frames(lines bool) expected {
	threads := 1 + s.waiters
	e := levels(threads * s.depth / usualDepth)
	maps.Copy(e, expected{"spin": 1, "idle": s.waiters, "main": 1})
	if lines {
		maps.Copy(e, expected{"inlined_choice": threads, "target.c": threads * s.depth})
	}
	return e
}

// ourDump is fpstack's text dump. That groups threads and folds recursion, so every frame is counted once, in JSON.
func (b *bench) ourDump(t *target, s shape, lines bool) tool {
	command := []string{b.fpstack, "dump", t.pid}
	if !lines {
		command = append(command, "--no-lines")
	}
	whole := s.frames(lines)
	whole[`"root"`] = 1 + s.waiters
	b.run(tool{name: "fpstack", command: append(command, "--format", "json"), holds: whole}, nil)
	grouped := shape{waiters: min(s.waiters, 1), depth: usualDepth}.frames(lines)
	if s.waiters > 0 {
		grouped[thousands(s.waiters)+" threads ("] = 1
	}
	return tool{name: "fpstack", command: command, holds: grouped}
}

func euStack(t *target, s shape, lines bool) tool {
	command := []string{"eu-stack", "-p", t.pid}
	if lines {
		command = append(command, "-s", "-i")
	}
	return tool{name: "eu-stack", command: command, holds: s.frames(lines)}
}

func gdb(t *target, s shape) tool {
	return tool{name: "gdb", command: []string{"gdb", "-nx", "-batch", "-p", t.pid, "-ex", "thread apply all bt"}, holds: s.frames(true)}
}

func (b *bench) floor(t *target, samples int) tool {
	count := strconv.Itoa(samples)
	return tool{name: "floor", command: []string{b.compiled(sources + "floor.c"), t.pid, count, "1000"}, holds: expected{count + " samples": 1}}
}

func (b *bench) dump() {
	t := b.startNative(alone)
	defer t.end()
	b.outrun("Dump of 1 thread, `--no-lines`", 0.6, b.ourDump(t, alone, false), euStack(t, alone, false), gdb(t, alone))
}

func (b *bench) threads() {
	t := b.startNative(crowded)
	defer t.end()
	bare := tool{name: "bare reads", command: []string{b.compiled(sources + "peek.c"), t.pid}, holds: expected{"1000 stacks": 1}}
	b.outrun("Dump of 1,001 threads, `--no-lines`", 0.025, b.ourDump(t, crowded, false), euStack(t, crowded, false), gdb(t, crowded), bare)
}

func (b *bench) lines() {
	t := b.startNative(alone)
	defer t.end()
	b.outrun("The same with lines and inlining", 0.2, b.ourDump(t, alone, true), euStack(t, alone, true).named("`eu-stack -s -i`"))
}

func (b *bench) pause() {
	b.pauseAmong("Longest pause in a dump of 1 thread", alone)
	b.pauseAmong("Longest pause in a dump of 1,001 threads", crowded)
}

func (b *bench) pauseAmong(work string, s shape) {
	t := b.startNative(s)
	defer t.end()
	tools := []tool{b.ourDump(t, s, false), euStack(t, s, false), b.floor(t, 1)}
	if s == alone {
		tools = append(tools, gdb(t, s))
	}
	for i := range tools {
		tools[i].pauses = t
	}
	var figures []figure
	for i, c := range b.race(tools...) {
		figures = append(figures, figure{tools[i].name, c.pause})
	}
	b.compare(work, seconds, figures[0].value, 0.4, figures[1:]...)
}

func (b *bench) goroutines() {
	const count, depth = 10_000, 10
	dlv := b.conda("delve", "dlv")
	t := b.startMetered([]string{b.made("goroutines", "sh", "-c", `go build "$@" "$0"`, sources+"goroutines/main.go")})
	defer t.end()
	all := expected{"main.parkHere": count, "main.descend": count * depth}
	b.run(tool{name: "fpstack", command: []string{b.fpstack, "dump", t.pid, "--format", "json"}, holds: all}, nil)
	script := b.write("delve", "goroutines -t 50\nquit\n")
	c := b.race(
		tool{name: "fpstack", command: []string{b.fpstack, "dump", t.pid}, holds: expected{"10,000 goroutines (": 1, "main.parkHere": 1, "main.descend": 1}},
		tool{name: "Delve", command: []string{"sh", "-c", `echo n | "$@"`, "sh", dlv, "attach", t.pid, "--allow-non-terminal-interactive", "--init", script}, holds: all},
	)
	b.compare("Dump of 10,000 goroutines", seconds, c[0].wall, 0.1, figure{versioned("Delve", dlv, "version"), c[1].wall})
}
