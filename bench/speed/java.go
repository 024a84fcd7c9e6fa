package main

import (
	"fmt"
	"os"
	"os/user"
)

// java measures the system's JVM, with its default flags.
func (b *bench) java() {
	const hertz, threads = 99, 200
	output("javac", "-d", b.scratch, sources+"Target.java")
	t := b.startMetered([]string{"java", "-cp", b.scratch, "Target"})
	// A JVM that is killed leaves these.
	defer os.Remove("/tmp/.java_pid" + t.pid)
	defer os.Remove(fmt.Sprintf("/tmp/hsperfdata_%s/%s", must(user.Current()).Username, t.pid))
	defer t.end()

	all := expected{"Target.descend": threads * usualDepth, "waiter-": threads - 1, "Target.main": 1}
	b.run(tool{name: "fpstack", command: []string{b.fpstack, "dump", t.pid, "--format", "json"}, holds: all}, nil)
	c := b.race(
		tool{name: "fpstack", command: []string{b.fpstack, "dump", t.pid}, holds: expected{"199 threads (": 1, "Target.descend": 2, "Target.main": 1}},
		tool{name: "jstack", command: []string{"jstack", "-l", t.pid}, holds: all},
	)
	b.compare("Dump of 200 threads of "+versioned("OpenJDK", "java", "--version"), seconds, c[0].wall, 0.15, figure{"`jstack -l`", c[1].wall})

	lost := b.burdens(t, b.ourRecord(t, hertz, samplingTime, expected{"Target.spin": 1, "Target.descend": usualDepth}))
	b.compare("Time that it loses at 99 Hz", percent, lost[0].loss, 0.01, figure{"all its time", 1})
}
