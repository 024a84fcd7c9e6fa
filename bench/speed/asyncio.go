package main

func (b *bench) asyncio() {
	const count = 10_000
	python := b.conda("python=3.14", "python3")
	t := b.startReady(&b.targetCPU, python, sources+"tasks.py")
	defer t.end()
	all := expected{"query": count, "handle": count}
	b.run(tool{name: "fpstack", command: []string{b.fpstack, "dump", t.pid, "--format", "json"}, holds: all}, nil)
	c := b.race(
		tool{name: "fpstack", command: []string{b.fpstack, "dump", t.pid}, holds: expected{"10,000 tasks (": 1, "query": 1, "handle": 1}},
		tool{name: "asyncio", command: []string{python, "-m", "asyncio", "ps", t.pid}, holds: all},
	)
	b.compare("Dump of 10,000 asyncio tasks", seconds, c[0].wall, 0.25, figure{"`python -m asyncio ps`", c[1].wall})
}
