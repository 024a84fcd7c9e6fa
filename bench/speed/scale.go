package main

import "time"

func (b *bench) scale() {
	const usualMost = 30e6
	usual := b.dumpCost(crowded)
	b.row(atScale, usual.memory < usualMost, "Peak memory of a dump of 1,001 threads, with lines", "", megabytes(usual.memory), "", "< "+megabytes(usualMost))
	b.tenfold("1,001 to 10,001 threads", usual, b.dumpCost(shape{waiters: 10_000, depth: usualDepth}))
	b.tenfold("3,000 to 30,000 calls deep", b.dumpCost(shape{depth: 3000}), b.dumpCost(shape{depth: 30_000}))
	b.tenfold("5,000 to 50,000 mappings", b.dumpCost(shape{depth: usualDepth, mappings: 5000}), b.dumpCost(shape{depth: usualDepth, mappings: 50_000}))

	t := b.startNative(crowded)
	defer t.end()
	short, _ := b.run(b.ourRecord(t, 1000, 2*time.Second, alone.frames(false)), nil)
	long, _ := b.run(b.ourRecord(t, 1000, 20*time.Second, alone.frames(false)), nil)
	b.grows("Recording for 2 to 20 s at 1 kHz: CPU time", seconds, short.cpu, long.cpu, 10)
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
