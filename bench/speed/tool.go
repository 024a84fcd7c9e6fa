package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A tool is a command to measure, with what its output has to hold.
type tool struct {
	name    string
	command []string
	holds   expected
	free    bool // it is not pinned
	// pauses is the target whose longest stop in each run is to be noted.
	pauses *target
}

func (t tool) named(name string) tool {
	t.name = name
	return t
}

// expected is how often, at least, each text must occur.
type expected map[string]int

func (e expected) check(tool, text string) {
	for want, times := range e {
		if got := strings.Count(text, want); got < times {
			failf("the output of %s has %q %d times, and should have it %d times. It begins:\n%.2000s", tool, want, got, times, text)
		}
	}
}

// A cost is what one run took, in seconds and bytes.
type cost struct{ wall, cpu, memory, pause float64 }

// run runs a tool once and checks its output. meanwhile, if set, is called while it runs.
func (b *bench) run(t tool, meanwhile func()) (c cost, text string) {
	path := filepath.Join(b.scratch, t.name+".out")
	var figures strings.Builder
	cmd := exec.Command(b.compiled(sources+"measure.c"), append([]string{path}, t.command...)...)
	cmd.Stdout = &figures
	cpus := &b.toolCPU
	if t.free {
		cpus = &b.bothCPUs
	}
	if t.pauses != nil {
		t.pauses.takePause()
	}
	b.start(cpus, cmd)
	if meanwhile != nil {
		meanwhile()
	}
	err := cmd.Wait()
	if t.pauses != nil {
		c.pause = t.pauses.takePause()
		if c.pause == 0 {
			failf("the target saw no stop by %s", t.name)
		}
	}
	text = string(must(os.ReadFile(path)))
	if err != nil {
		failf("%s: %w\n%.2000s", strings.Join(t.command, " "), err, text)
	}
	t.holds.check(t.name, text)
	must(fmt.Sscan(figures.String(), &c.wall, &c.cpu, &c.memory))
	c.wall, c.cpu = c.wall/1e9, c.cpu/1e9
	return c, text
}

// race runs tools by turns, and returns the medians of each.
func (b *bench) race(tools ...tool) []cost { return mediansOf(tools, b.byTurns(tools)) }

func (b *bench) byTurns(tools []tool) [][]cost {
	const (
		mostRuns = 51
		eachGets = 2.5 // seconds, after which it is not run again
	)
	runs, spent := make([][]cost, len(tools)), make([]float64, len(tools))
	for range mostRuns {
		for i, t := range tools {
			if spent[i] < eachGets || len(runs[i]) < 3 && spent[i] < 2*eachGets {
				c, _ := b.run(t, nil)
				runs[i], spent[i] = append(runs[i], c), spent[i]+c.wall
			}
		}
	}
	return runs
}

func mediansOf(tools []tool, runs [][]cost) []cost {
	medians := make([]cost, len(tools))
	for i, t := range tools {
		medians[i] = medianCost(runs[i])
		if *verbose {
			m := medians[i]
			log.Printf("%s: %d runs, %s, %s of CPU, %s", strings.Join(t.command, " "), len(runs[i]), seconds(m.wall), seconds(m.cpu), megabytes(m.memory))
		}
	}
	return medians
}

func medianCost(runs []cost) cost {
	var wall, cpu, memory, pause []float64
	for _, c := range runs {
		wall, cpu, memory, pause = append(wall, c.wall), append(cpu, c.cpu), append(memory, c.memory), append(pause, c.pause)
	}
	return cost{median(wall), median(cpu), median(memory), median(pause)}
}
