package main

import (
	"os/exec"
	"path/filepath"
	"time"
)

// watch measures what it costs to leave fpstack beside a busy server of 200 threads.
func (b *bench) watch() {
	const while, mostCPU, mostMemory, mostLoss = time.Minute, 0.005, 50e6, 0.002
	cmd := exec.Command(b.compiled("testdata/watch/server.c"), "197")
	input := must(cmd.StdinPipe()) // it ends with its input
	defer input.Close()
	t := b.startCommand(&b.bothCPUs, cmd)
	defer t.end()
	dir := filepath.Join(b.scratch, "evidence")
	command := []string{b.fpstack, "watch", "-p", t.pid, "-o", dir, "-d", while.String()}
	c, _ := b.run(tool{name: "fpstack", command: command, free: true}, nil)
	b.row(againstPeers, c.cpu/c.wall <= mostCPU && c.memory <= mostMemory, "`watch` beside a server of 200 threads",
		percent(c.cpu/c.wall)+" of a CPU, "+megabytes(c.memory), "", "", "≤ 0.5%, ≤ 50 MB")

	busy := b.startNative(shape{waiters: 199, depth: usualDepth})
	defer busy.end()
	command = []string{b.fpstack, "watch", "-p", busy.pid, "-o", dir, "-d", samplingTime.String()}
	loss := max(b.burdens(busy, tool{name: "fpstack", command: command})[0].loss, 0)
	b.row(againstPeers, loss <= mostLoss, "Time that a busy thread loses to it", percent(loss), "", "", "≤ 0.2%")
}
