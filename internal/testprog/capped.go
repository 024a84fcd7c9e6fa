package testprog

import (
	"runtime"
	"syscall"
	"testing"
	"time"
)

// Capped runs work that goes past one of the stated limits. It fails the test if that allocates
// more than so many MiB in all, or takes more CPU time than a slow machine needs for a quick refusal.
// It counts the whole process, so the test must not be a parallel one.
func Capped(t testing.TB, mebibytes uint64, work func()) {
	t.Helper()
	const longest = 30 * time.Second
	allocated, cpu := spent()
	work()
	if underRace() { // which multiplies both
		return
	}
	allocatedAfter, cpuAfter := spent()
	if used := (allocatedAfter - allocated) >> 20; used > mebibytes || cpuAfter-cpu > longest {
		t.Errorf("it took %d MiB and %v of CPU time; the caps are %d MiB and %v", used, cpuAfter-cpu, mebibytes, longest)
	}
}

func spent() (allocated uint64, cpu time.Duration) {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return memory.TotalAlloc, time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
