package sampler

import (
	"math"
	"slices"
	"time"

	"github.com/fpstack/fpstack/ptrace"
)

// An account keeps the weights of some threads' samples equal to the CPU time that the kernel counts for them.
//
// A tick that finds a thread on a CPU is worth one period. But a tick can come late, or miss a thread that
// was there. The time that is then owed is spread over the samples that follow, so that no one stack takes it all.
type account struct {
	owed  float64 // in periods
	carry float64 // what rounding has left over
	// gap is the periods since the last sample, and usualGap its mean. On a crowded CPU most ticks miss.
	gap, usualGap float64
	// recent is the last samples, by their index in the profile.
	recent []int
}

const (
	// spread is about how many samples share what is owed.
	spread = 8
	// mostRecent is how many share what is still owed at the end.
	mostRecent = 4 * spread
)

// charge adds CPU time. Beyond limit, it was spent too long ago to be like what we will see next, and stays unsampled.
func (a *account) charge(periods, limit float64) {
	a.owed = min(a.owed+periods, limit*max(a.usualGap/2, 1))
	a.gap += periods
}

// weigh returns the number of periods that a sample stands for, given what it would be worth if none were missed.
func (a *account) weigh(worth float64) int64 {
	const stall, seldom = 3, 1.5 // times the usual gap, and times the worth
	a.usualGap = max(a.usualGap, 1)
	a.usualGap += (min(a.gap, stall*a.usualGap) - a.usualGap) / spread
	a.gap = 0
	if a.usualGap > seldom*worth {
		worth = a.usualGap
	}
	// Ticks come at random moments and the kernel counts in steps, so up to a period either way is no debt.
	debt := a.owed - worth
	debt -= min(max(debt, -1), 1)
	a.carry += max(worth+debt/spread, 0)
	weight := math.Round(a.carry)
	a.carry -= weight
	a.owed -= weight
	return int64(weight)
}

// forgive leaves unsampled what is owed for a time that the next samples would not be like.
func (a *account) forgive() { a.owed, a.gap = min(a.owed, 1), 0 }

// overdue reports whether so much time has gone by with no sample that the way of taking them must be at fault.
func (a *account) overdue() bool { return a.gap > spread }

func (a *account) remember(sample int) {
	if len(a.recent) == mostRecent {
		a.recent = slices.Delete(a.recent, 0, 1)
	}
	a.recent = append(a.recent, sample)
}

// settle shares what is still owed among the last samples, newest first. The fewer they are, the less each may get.
func (a *account) settle(add func(sample int)) {
	for range max(len(a.recent)/4, 1) {
		for i := len(a.recent) - 1; i >= 0 && a.owed >= 1; i-- {
			add(a.recent[i])
			a.owed--
		}
	}
	a.recent = a.recent[:0]
}

// A load is how a thread has used the CPUs of late.
type load struct {
	span        time.Duration
	ran, queued time.Duration
	turns       float64
	// inCalls is the share of its samples that were in a system call.
	inCalls float64
	calling bool
}

func (l *load) add(span time.Duration, before, now ptrace.Activity) {
	const recent = 400 * time.Millisecond
	l.span += span
	l.ran += now.Running - before.Running
	l.queued += now.Queued - before.Queued
	l.turns += float64(now.Turns - before.Turns)
	for max(l.span, l.ran+l.queued) > recent {
		l.span, l.ran, l.queued, l.turns = l.span/2, l.ran/2, l.queued/2, l.turns/2
	}
}

// noteSample takes our own stop out of the turns, and notes whether it came in a system call.
func (l *load) noteSample(inCall bool) {
	// calling is set above the first share, and cleared at the second: after some 600 samples with no call.
	const memory, often, seldom = 32, 0.08, 1e-9
	l.turns = max(l.turns-2, 0)
	l.inCalls -= l.inCalls / memory
	if inCall {
		l.inCalls += 1.0 / memory
	}
	l.calling = l.inCalls > often || l.calling && l.inCalls > seldom
}

// contended reports whether the thread often waits for a CPU.
func (l *load) contended() bool { return l.queued > l.ran/5 }

// steady reports whether the thread runs its own code for long stretches, so that it is on a CPU whenever it is not blocked.
func (l *load) steady() bool {
	const shortTurn = 200 * time.Microsecond
	return !l.contended() && !l.calling && l.turnsLast(shortTurn)
}

// turnsLast reports whether the thread's mean turn on a CPU is at least this long.
func (l *load) turnsLast(d time.Duration) bool { return float64(l.ran) >= l.turns*float64(d) }

// notable reports whether the thread uses enough CPU to be looked at among very many. To start one takes less than that.
func (l *load) notable() bool { return l.ran > max(l.span, 50*time.Millisecond)/100 }

// heavy reports whether the thread gets enough samples for an account of its own.
func (l *load) heavy() bool { return l.settled() && l.ran >= l.span/10 }

// settled reports whether the thread has been seen for long enough to tell.
func (l *load) settled() bool { return l.span >= 100*time.Millisecond }

// A callBudget holds a process's samples in system calls to the time that the kernel counts for it there.
type callBudget struct {
	left   time.Duration
	system time.Duration // the kernel's count when it was last added
}

// allows reports whether another sample may be in a call. systemTime is asked only when the budget has run out.
func (b *callBudget) allows(period time.Duration, systemTime func() time.Duration) bool {
	// The kernel's count is itself sampled, and comes in steps of 10 ms.
	overdraft, most := 20*time.Millisecond+2*period, max(250*time.Millisecond, 25*period)
	if b.left <= 0 {
		system := max(systemTime(), b.system)
		b.left, b.system = min(b.left+system-b.system, most), system
	}
	return b.left > -overdraft
}
