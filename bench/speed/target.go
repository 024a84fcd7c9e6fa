package main

import (
	"bufio"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
)

// A meter is what a target writes about its own running: see testdata/bench/target.c.
type meter struct{ now, lost, stops, longest atomic.Int64 }

// A target is a running program for the tools to look at.
type target struct {
	*meter
	cmd *exec.Cmd
	pid string
}

// A shape is the arguments of testdata/bench/target.c.
type shape struct{ waiters, depth, mappings int }

const usualDepth = 30

var (
	alone   = shape{depth: usualDepth}
	crowded = shape{waiters: 1000, depth: usualDepth}
)

// start starts a command on some CPUs. It cannot outlive us.
func (b *bench) start(cpus *unix.CPUSet, cmd *exec.Cmd) {
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	check(unix.SchedSetaffinity(0, cpus))
	err := cmd.Start()
	check(unix.SchedSetaffinity(0, &b.toolCPU))
	check(err)
}

func (b *bench) startNative(s shape) *target { return b.startBuilt(b.compiled(sources+"target.c"), s) }

func (b *bench) startBuilt(program string, s shape) *target {
	return b.startMetered([]string{program}, strconv.Itoa(s.waiters), strconv.Itoa(s.depth), strconv.Itoa(s.mappings))
}

// startMetered gives a program a meter as its first argument, and waits for it to write there.
func (b *bench) startMetered(program []string, args ...string) *target {
	file := must(os.CreateTemp(b.scratch, "meter"))
	defer file.Close()
	size := os.Getpagesize()
	check(file.Truncate(int64(size)))
	shared := must(unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	t := b.startTarget(append(append(program, file.Name()), args...)...)
	t.meter = (*meter)(unsafe.Pointer(&shared[0]))
	for deadline := time.Now().Add(time.Minute); t.now.Load() == 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.end()
			failf("%s did not get ready", program[0])
		}
	}
	return t
}

func (b *bench) startTarget(command ...string) *target { return b.startOn(&b.targetCPU, command...) }

func (b *bench) startOn(cpus *unix.CPUSet, command ...string) *target {
	return b.startCommand(cpus, exec.Command(command[0], command[1:]...))
}

func (b *bench) startCommand(cpus *unix.CPUSet, cmd *exec.Cmd) *target {
	b.start(cpus, cmd)
	return &target{cmd: cmd, pid: strconv.Itoa(cmd.Process.Pid)}
}

// startReady waits for a program's first line.
func (b *bench) startReady(cpus *unix.CPUSet, command ...string) *target {
	cmd := exec.Command(command[0], command[1:]...)
	lines := bufio.NewReader(must(cmd.StdoutPipe()))
	t := b.startCommand(cpus, cmd)
	must(lines.ReadString('\n'))
	return t
}

func (t *target) family() []int {
	root := []int{t.cmd.Process.Pid}
	return append(root, procfs.Descendants(root)...)
}

func (t *target) endFamily() {
	for _, pid := range t.family() {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	t.end()
}

func (t *target) end() {
	_ = t.cmd.Process.Kill()
	_ = t.cmd.Wait()
}

// loss returns the share of a while that the target loses, and how often a second it is stopped.
func (t *target) loss(while time.Duration) (share, rate float64) {
	now, lost, stops := t.now.Load(), t.lost.Load(), t.stops.Load()
	time.Sleep(while)
	elapsed := float64(t.now.Load() - now)
	return float64(t.lost.Load()-lost) / elapsed, float64(t.stops.Load()-stops) / elapsed * 1e9
}

// takePause returns the longest stop since the last call, in seconds.
func (t *target) takePause() float64 {
	// It notes a stop only once it runs again.
	for range 2 {
		for seen := t.now.Load(); t.now.Load() == seen; {
			time.Sleep(time.Millisecond)
		}
	}
	return float64(t.longest.Swap(0)) / 1e9
}
