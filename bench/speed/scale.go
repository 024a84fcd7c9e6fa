package main

import "time"

func (b *bench) scale() {
	const usualMost = 30e6
	usual := b.dumpCost(crowded)
	b.row(atScale, usual.memory < usualMost, "Peak memory of a dump of 1,001 threads, with lines", "", megabytes(usual.memory), "", "< "+megabytes(usualMost))
	b.tenfold("1,001 to 10,001 threads", usual, b.dumpCost(shape{waiters: 10_000, depth: usualDepth}))
	b.tenfold("3,000 to 30,000 calls deep", b.dumpCost(shape{depth: 3000}), b.dumpCost(shape{depth: 30_000}))
	b.tenfold("5,000 to 50,000 mappings", b.dumpCost(shape{depth: usualDepth, mappings: 5000}), b.dumpCost(shape{depth: usualDepth, mappings: 50_000}))

	// Its stacks keep changing, so memory would grow if anything were kept for each sample.
	t := b.startReady(&b.targetCPU, b.churner("wander", 1000)...)
	defer t.end()
	holds := expected{"left": 100, "right": 100}
	short, _ := b.run(b.ourRecord(t, 1000, 4*time.Second, holds), nil)
	long, _ := b.run(b.ourRecord(t, 1000, 20*time.Second, holds), nil)
	b.grows("Recording for 4 to 20 s at 1 kHz: share of a CPU", percent, short.cpu/short.wall, long.cpu/long.wall, 1.3)
	b.grows("Its peak memory", megabytes, short.memory, long.memory, 1.1)
}

func (b *bench) dumpCost(s shape) cost {
	t := b.startNative(s)
	defer t.end()
	return b.race(b.ourDump(t, s, true))[0]
}

func (b *bench) tenfold(work string, before, after cost) {
	b.grows("Dump, "+work+": time", seconds, before.wall, after.wall, 10)
	b.grows("Its peak memory", megabytes, before.memory, after.memory, 10)
}
