package main

import (
	"log"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	samplingRounds = 3
	samplingTime   = 3 * time.Second
	// samplingEdge is left out at each end of a run, so that the loss is that of steady sampling.
	samplingEdge = 500 * time.Millisecond
)

// A burden is what sampling costs the target and the tool, as shares of a CPU.
type burden struct{ loss, cpu, stopRate float64 }

// burdens samples a target with tools by turns. The loss is what exceeds that of a turn with no tool.
func (b *bench) burdens(t *target, tools ...tool) []burden {
	return b.burdensOver(samplingRounds, t, tools...)
}

func (b *bench) burdensOver(rounds int, t *target, tools ...tool) []burden {
	losses, cpus, rates := make([][]float64, len(tools)), make([][]float64, len(tools)), make([][]float64, len(tools))
	var noises []float64
	for range rounds {
		noise, _ := t.loss(time.Second)
		noises = append(noises, noise)
		for i, tool := range tools {
			c, _ := b.run(tool, func() {
				time.Sleep(samplingEdge)
				loss, rate := t.loss(samplingTime - 2*samplingEdge)
				losses[i], rates[i] = append(losses[i], loss), append(rates[i], rate)
			})
			cpus[i] = append(cpus[i], c.cpu/samplingTime.Seconds())
		}
	}
	results := make([]burden, len(tools))
	for i, tool := range tools {
		results[i] = burden{median(losses[i]) - median(noises), median(cpus[i]), median(rates[i])}
		if *verbose {
			log.Printf("%s: loss %.4f, noise %.4f, CPU %.4f, stops a second %.0f", tool.name, losses[i], noises, cpus[i], rates[i])
		}
	}
	return results
}

func (b *bench) ourRecord(t *target, hertz int, while time.Duration, holds expected) tool {
	command := []string{b.fpstack, "record", "-p", t.pid, "-F", strconv.Itoa(hertz), "-d", while.String(), "--format", "folded"}
	return tool{name: "fpstack", command: command, holds: holds}
}

func (b *bench) sampling() {
	const hertz = 1000
	const rounds = 11 // either tool's loss can double from one round to the next
	t := b.startNative(crowded)
	defer t.end()
	c := b.burdensOver(rounds, t, b.ourRecord(t, hertz, samplingTime, alone.frames(false)), b.floor(t, hertz*int(samplingTime.Seconds())))
	if c[0].stopRate < 0.97*c[1].stopRate {
		failf("fpstack stopped the target only %.0f times a second, and the floor %.0f times", c[0].stopRate, c[1].stopRate)
	}
	// perf unwinds and names afterwards, which is part of the same work.
	recorded, _ := b.run(b.perfRecord(t, "dwarf", hertz, samplingTime), nil)
	named, _ := b.run(b.perfScript(levels(hertz)), nil)
	b.compare("Time that the target loses at 1 kHz, beside 1,000 idle threads", percent, c[0].loss, 1.5, figure{"floor", c[1].loss})
	b.compare("The tool's own CPU in that run", percent, c[0].cpu, 2.5,
		figure{"floor", c[1].cpu}, figure{"perf with DWARF", (recorded.cpu + named.cpu) / samplingTime.Seconds()})
}

func wholeSeconds(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }

// perf is a command line with a build-id cache of its own, without which perf cannot unwind out of the vDSO.
func (b *bench) perf(arguments ...string) []string {
	return append([]string{"perf", "--buildid-dir", filepath.Join(b.scratch, "buildid")}, arguments...)
}

func (b *bench) perfRecord(t *target, callGraph string, hertz int, while time.Duration) tool {
	return tool{name: "perf", command: b.perf(
		"record", "-q", "--no-bpf-event", "-o", filepath.Join(b.scratch, "perf.data"),
		"-e", "cpu-clock", "--call-graph", callGraph, "-F", strconv.Itoa(hertz), "-p", t.pid, "--", "sleep", wholeSeconds(while),
	)}
}

// perfScript prints the last recording: a line for each frame, and an empty one after each stack.
func (b *bench) perfScript(holds expected) tool {
	return tool{name: "perf", command: b.perf("script", "--no-inline", "-F", "ip,sym", "-i", filepath.Join(b.scratch, "perf.data")), holds: holds}
}

func (b *bench) python() {
	const hertz, python = 100, "/usr/bin/python3"
	spy := b.conda("py-spy", "py-spy")
	spyName := versioned("py-spy", spy, "--version")
	t := b.startMetered([]string{python, sources + "target.py"})
	defer t.end()
	all, folded := expected{"spin": 1, "descend": usualDepth, "target.py": usualDepth}, expected{"spin": 1, "descend": 1, "target.py": 1}
	b.run(tool{name: "fpstack", command: []string{b.fpstack, "dump", t.pid, "--format", "json"}, holds: all}, nil)
	ours := tool{name: "fpstack", command: []string{b.fpstack, "dump", t.pid}, holds: folded}
	peer := tool{name: spyName, command: []string{spy, "dump", "--native", "-p", t.pid}, holds: all}
	start := tool{name: "`fpstack --version`", command: []string{b.fpstack, "--version"}, holds: expected{"fpstack": 1}}
	b.outrun("Dump of "+versioned("Python", python, "--version"), 0.5, ours, peer, start)
	ours.command = append(ours.command, "--no-lines")
	b.outrun("The same with `--no-lines`, which keeps Python's", 0.5, ours, peer)

	record := strings.Fields("record --native -f raw -o /dev/stdout -r " + strconv.Itoa(hertz) + " -d " + wholeSeconds(samplingTime) + " -p " + t.pid)
	lost := b.burdens(t,
		b.ourRecord(t, hertz, samplingTime, expected{"spin": 1, "descend": usualDepth}),
		tool{name: "py-spy", command: append([]string{"sh", "-c", `"$@" | cat`, "sh", spy}, record...), holds: all},
	)
	b.compare("Time that it loses at 100 Hz", percent, lost[0].loss, 0.5, figure{spyName, lost[1].loss})
}
