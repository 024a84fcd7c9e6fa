package archtest

import (
	"regexp"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/internal/testprog/guest"
)

func TestARM64Python(t *testing.T) {
	if needExtras(t); !guest.Inside() {
		root := testprog.Tools("guests/arm64-python")
		guest.Run(t, guest.ARM64, guest.Files{
			"/lib": root + "/lib", "/usr/lib": root + "/usr/lib", "/usr/bin": root + "/usr/bin", "/python": testprog.Path("testdata/python"),
			"/native.so": testprog.Compile(t, arm64.compiler, "python/native.c", "-g", "-O2", "-shared", "-fPIC"),
		})
		return
	}
	const python = "/usr/bin/python3.11"
	liveAndCore(t, start(t, 11, python, "/python/scene.py", "/native.so"), nil, func(dump stack.Process) {
		var text strings.Builder
		for _, thread := range dump.Threads {
			text.WriteString(told(thread) + "\n")
		}
		expect(t, text.String(), `park in_callback .*c_outer .*calls_c .*: root`, `park inner_generator .*outer_generator .*consumes .*: root`,
			`park inner_coroutine .*outer_coroutine .*: root`, `main <module> .*: root`)
	})
	busy := testprog.Start(t, python, "/python/busy.py", "/native.so")
	wantChains(t, sampleUntil(t, busy.PID, rounds(5, 100), "a3", "g2"), `^(main|[abgk]\d)$`, "|main a1 a2 a3 |main b1 b2 b3 |main g1 g2 g3 |main k1 k2 k3 ")
}

func TestARM64Node(t *testing.T) {
	if needExtras(t); !guest.Inside() {
		usr := testprog.Tools("guests/arm64-node/usr")
		guest.Run(t, guest.ARM64, guest.Files{
			"/lib": usr + "/lib", "/bin/node": usr + "/bin/node", "/usr/share/nodejs": usr + "/share/nodejs", "/node": testprog.Path("testdata/node"),
		})
		return
	}
	busy := start(t, 0, "/bin/node", "/node/busy.js")
	wantChains(t, sampleUntil(t, busy.PID, rounds(5, 100), "a1", "b1", "c1"), `^(main|[abc]\d)$`, "|main a1 a2 a3 |main b1 b2 b3 |main c1 c2 c3 ")
	liveAndCore(t, busy, nil, func(dump stack.Process) { expect(t, told(dump.Threads[0]), `main \(anonymous\) .*: root`) })
}

// wantChains checks that in 99% of the stacks that have any of our functions, those are the start of a chain.
func wantChains(t *testing.T, profile map[string]int, pattern, chains string) {
	ours, total, wrong := regexp.MustCompile(pattern), 0, 0
	for calls, n := range profile {
		got := "|"
		for name := range strings.SplitSeq(calls, ";") {
			if ours.MatchString(name) && (name != "main" || got != "|main ") { // C has a main too
				got += name + " "
			}
		}
		if got == "|" {
			continue
		}
		if total += n; !strings.Contains(chains, got) || !strings.Contains(calls, ";__libc_start_main;") || strings.HasPrefix(calls, "[") {
			wrong += n
			t.Logf("%d %.80s ... %s", n, calls, calls[max(len(calls)-200, 0):])
		}
	}
	if t.Logf("%d of %d samples are wrong or short", wrong, total); wrong*100 > total {
		t.Error("that is more than 1%")
	}
}
