package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

func (b *bench) churner(mode string, count int) []string {
	return []string{b.compiled(sources + "churn.c"), mode, strconv.Itoa(count)}
}

// launched is a command under fpstack's default sampling.
func (b *bench) launched(command []string, holds expected) tool {
	return tool{name: "fpstack", command: append([]string{b.fpstack, "record", "--no-lines", "--format", "folded", "--"}, command...), holds: holds, free: true}
}

// slowdown measures how much longer a command runs under fpstack.
func (b *bench) slowdown(work string, command []string, most float64) float64 {
	done := expected{"done": 1}
	floor := tool{name: "floor", command: append([]string{b.compiled(sources + "relay.c")}, command...), holds: done, free: true}
	return b.outrun(work, most, b.launched(command, done), tool{name: "alone", command: command, holds: done, free: true}, floor)[0].wall
}

func (b *bench) churn() {
	const threads = 10_000
	many := b.slowdown("Creating 10,000 threads under `-c`", b.churner("create", threads), 4)
	b.slowdown("100,000 handled signals under `-c`", b.churner("signals", 100_000), 2)
	b.slowdown("5,000 short threads, one after another, under `-c`", b.churner("threads", 5000), 2)
	b.wakers(threads)
	few := b.race(b.launched(b.churner("create", threads/4), expected{"done": 1}))[0].wall
	b.grows("Creating 2,500 to 10,000 threads under `-c`, where a square would be 16", seconds, few, many, 6)
}

func (b *bench) wakers(threads int) {
	const while, leastRate, mostCPU = 5 * time.Second, 90, 0.5
	t := b.startReady(&b.bothCPUs, b.churner("wake", threads)...)
	defer t.end()
	record := b.ourRecord(t, 99, while, expected{"spin": 1})
	record.free = true
	c, text := b.run(record, nil)
	rate, cpu := numberIn(text, `at (\d+) Hz`), c.cpu/c.wall
	b.row(againstPeers, rate >= leastRate && cpu < mostCPU, "10,000 threads that each wake once a second, `record -p`",
		fmt.Sprintf("%.0f Hz, on %s of a CPU", rate, percent(cpu)), "", "", "≥ 90 Hz, < 50%")
}

func numberIn(text, pattern string) float64 {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		failf("nothing matches %s in:\n%.2000s", pattern, text)
	}
	return must(strconv.ParseFloat(strings.ReplaceAll(match[1], ",", ""), 64))
}

// coverage compares the time in a profile with what the kernel counts for the command.
func (b *bench) coverage() {
	const period, least = 1.0 / 99, 0.95
	makefile := b.write("Makefile", "all: $(addprefix n,$(shell seq 40))\nn%:\n\t@gcc -O2 -c -o /dev/null "+sources+"churn.c\n")
	for _, c := range []struct{ work, command string }{
		{"`make -j4`", "make -j4 -f " + makefile},
		{"a shell loop", "for i in $(seq 3000); do /bin/true; done"},
		{"short threads", strings.Join(b.churner("threads", 20_000), " ")},
	} {
		// The shell's times are those of itself and of its children, and not ours.
		command := []string{"bash", "-c", c.command + "; times >&2"}
		_, text := b.run(b.launched(command, expected{"m0.": 1}), nil)
		var used float64
		for _, match := range regexp.MustCompile(`(\d+)m([\d.]+)s`).FindAllStringSubmatch(text, 4) {
			used += 60*must(strconv.ParseFloat(match[1], 64)) + must(strconv.ParseFloat(match[2], 64))
		}
		counts := foldedTally(text)
		share, sampled := counts.samples*period/used, (counts.samples-counts.self["[not sampled]"])*period/used
		b.row(againstPeers, share >= least, "CPU time that is in the profile: "+c.work, percent(share)+", "+percent(sampled)+" sampled", "", "", "≥ 95%")
	}
}

func (b *bench) deep() {
	const depth, frameSize = 3_000_000, 16
	t := b.startReady(&b.targetCPU, b.churner("deep", depth)...)
	defer t.end()
	c, _ := b.run(tool{name: "fpstack", command: []string{b.fpstack, "dump", t.pid}, holds: expected{"descend": 1, "deep": 1, "start_thread": 1}}, nil)
	b.compare("Peak memory of a dump 3,000,000 calls deep", megabytes, c.memory, 4, figure{"the stack", depth * frameSize})
}
