package engine_test

import (
	"debug/elf"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
)

func TestEveryHitCountsOnceWithThreadsAndSignalsRacing(t *testing.T) {
	testprog.Slow(t)
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		r := b.launch(t, "alarms race", breakpoints, "site_*", "site_add")
		const each = threads * calls
		r.want(t, map[string]int{
			"site_add": 2 * each, "site_jump": each, "site_frame;site_global": each,
			"racer;calls;round_of_sites;site_frame": each, "site_branch": each, "site_empty": each,
		})
		if !strings.Contains(r.Stderr, "100% whole stacks") {
			t.Error(r.Stderr, r.output)
		}
	})
}

func TestAProbeOnEveryInstructionChangesNothing(t *testing.T) {
	testprog.Slow(t)
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		args := []any{breakpoints}
		for _, offset := range instructions(t, b.subject(t), "mix") {
			args = append(args, fmt.Sprintf("mix+%d", offset))
		}
		alone := testprog.Run(t, testprog.Command(b.subject(t), "mixes"))
		r := b.launch(t, "mixes", args...)
		if r.Stdout != alone.Stdout || strings.Contains(r.Stderr, "cannot") || testprog.Folded(t, r.output)[strings.Fields(r.output)[0]] < len(args) {
			t.Errorf("alone: %s\nprobed: %+v", alone.Stdout, r)
		}
	})
}

// symbol returns a symbol of a file, with the architecture and the symbol's bytes.
func symbol(t *testing.T, path, prefix string) (elf.Symbol, *regs.Arch, []byte) {
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	all, _ := f.Symbols()
	s := all[slices.IndexFunc(all, func(s elf.Symbol) bool { return s.Name == prefix || strings.HasPrefix(s.Name, prefix+".") })]
	arch, _ := regs.ForELF(f.Machine, f.Class)
	section := f.Sections[s.Section]
	data, _ := io.ReadAll(io.NewSectionReader(section, int64(s.Value-section.Addr), int64(s.Size)))
	return s, arch, data
}

func instructions(t *testing.T, path, function string) (offsets []uint64) {
	_, arch, code := symbol(t, path, function)
	for at, ok := uint64(0), true; ok && at < uint64(len(code)); at, ok = isa.For(arch).Boundary(code, at+1) {
		offsets = append(offsets, at)
	}
	return offsets
}

func TestAProbeOnAllOfLibcChangesNothing(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	const plays = "mixes allocations vforks plugin handle raises traps"
	alone := testprog.Run(t, build{}.command(t, testprog.Command(build{}.subject(t), strings.Fields(plays)...)))
	if r := (build{}).launch(t, plays, "libc:*"); r.Stdout != alone.Stdout || !strings.Contains(r.output, ";malloc ") {
		t.Errorf("alone: %s\nprobed: %+v", alone.Stdout, r)
	}
}

func TestAFaultAtAProbeReachesTheProgramAndCountsOnce(t *testing.T) {
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		b.launch(t, "fault", breakpoints, "site_load").want(t, map[string]int{"site_load": 1})
	})
}

func TestChildrenOfACommandAreProbed(t *testing.T) {
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		b.launch(t, "forks vforks spawns thread_execs", breakpoints, "site_branch", "mark:bare", "usdt:subject:typed").want(t, map[string]int{
			"forks;calls;round_of_sites;site_branch": calls, "vforks;calls;round_of_sites;site_branch": calls,
			"site_branch": 5 * calls, "forks;markers;mark:bare": 1, "forks;markers;usdt:subject:typed": 1,
		})
	})
}

func TestChildrenOfAPIDAreProbedOnlyWithFollow(t *testing.T) {
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		p := b.start(t)
		for flag, want := range map[string]int{"--follow=false": 0, "--follow": 3 * calls} {
			tr := attach(t, p.PID, breakpoints, flag, "site_branch", "mark:bare")
			play(p, "forks", "vforks", "spawns", "calls")
			tr.end().want(t, map[string]int{"site_branch": want + calls})
		}
	})
}

func TestLibrariesComeAndGo(t *testing.T) {
	testprog.Slow(t)
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		probes := []any{breakpoints, "--wait", "plugin:plugin_work", "plugin_pick", "usdt:plugin:tick", "mark:in_plugin"}
		want := map[string]int{"plugin;plugin_work": 30, "plugin_work;chosen": 30, "usdt:plugin:tick": 30, "plugin_work;mark:in_plugin": 30}
		b.launch(t, "plugin", probes...).want(t, want)

		p := b.start(t, "epoll")
		tr := attach(t, p.PID, probes...)
		play(p, "plugin")
		tr.end().want(t, want)
		play(p, "plugin")
	})
}

func TestAnIFuncIsProbedWhereItLeads(t *testing.T) {
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		want := map[string]int{"picks;chosen": calls, "choose": 0}
		b.launch(t, "picks", breakpoints, "pick").want(t, want)

		p := b.start(t)
		tr := attach(t, p.PID, breakpoints, "pick")
		play(p, "picks")
		tr.end().want(t, want)
	})
}

func TestHitsCountWhileSIGTRAPIsIgnored(t *testing.T) {
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		b.launch(t, "keep_ignoring race", breakpoints, "site_branch").want(t, map[string]int{"site_branch": (1 + threads) * calls})
	})
}

func TestAStaticProgram(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	static := build{"-static"}.subject(t)
	r := launch(t, nil, static+" picks ignore race raises", "pick", "site_branch")
	r.want(t, map[string]int{"picks;chosen": calls, "site_branch": threads * calls})
}

func TestArguments(t *testing.T) {
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		word := map[bool]int{true: 4, false: 8}[len(b) > 0]
		b.launch(t, "args markers", breakpoints, "--events",
			fmt.Sprintf("arguments a=arg1:s32 low=arg1:x8 b=arg2:string c=+%d(arg3):u32 ninth=arg9:s64 bad=+0(arg4)", word),
			`syscall:openat path=arg2:string if path ~ "/no/*" && ret < 0`,
			"usdt:subject:typed arg1 arg2 text=arg3:string arg4 bits=+0(arg5):x64",
			"mark:bare", "mark:with_args n=arg1:u32 word=arg2:string",
		).wantEvents(t,
			`arguments {"a":-5,"low":"0xfb","b":"two\u001b[0m","c":22,"ninth":99,"bad":null}`,
			`syscall:openat {"path":"/no/such/file","ret":-2}`,
			`usdt:subject:typed {"arg1":-3,"arg2":4000000000,"text":"text","arg4":7,"bits":"0x4004000000000000"}`,
			`mark:bare {}`, `mark:with_args {"n":11,"word":"eleven"}`)
	})
}

func TestProbesWorkWhereTheStackHasGrown(t *testing.T) {
	t.Parallel()
	build{}.launch(t, "dives", "--breakpoints=software", "site_empty", "mark:bare", "arguments s=arg2:string if s == deep").
		want(t, map[string]int{"site_empty": calls, "markers;mark:bare": 1, "arguments": 1})
}

func TestASystemCallHasItsOwnArguments(t *testing.T) {
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		r := b.launch(t, "fault", "--events", "syscall:mprotect", "-n", 1, breakpoints)
		if args := r.events(t)[0].Args; !regexp.MustCompile(`^{"arg1":"0x\w+","arg2":"0x\w+","arg3":"0x1","ret":0}$`).Match(args) {
			t.Errorf("%s", args)
		}
	})
}

func TestACallThatIsRestartedIsNotSaidToFail(t *testing.T) {
	t.Parallel()
	p := build{}.start(t)
	tr := attach(t, p.PID, "--events", "syscall:read size=arg3:u64 if size == 1")
	p.Send("hungers")
	p.Expect("hungry")
	p.AwaitBlocked(1)
	_ = syscall.Kill(p.PID, syscall.SIGUSR1)
	p.Expect("done")
	tr.end().wantEvents(t, `syscall:read {"size":1,"ret":null}`, `syscall:read {"size":1,"ret":1}`)
}

func TestSumsFiltersAndLimits(t *testing.T) {
	t.Parallel()
	first := map[string]string{"amd64": "%rdi", "arm64": "%x0", "loong64": "%r4"}[runtime.GOARCH]
	b := build{}
	b.launch(t, "allocations", "malloc size="+first+":u64", "--sum", "size").want(t, map[string]int{"big;allocate;malloc": 50000, "little;allocate;malloc": 42})
	b.launch(t, "allocations", "malloc size=arg1", "--filter", "size == 12 || size > 9999").want(t, map[string]int{"malloc": 2})
	b.launch(t, "race", "site_add", "--thread", "th$").want(t, map[string]int{"site_add": 2 * calls})
	b.launch(t, "race", "site_add if thread == east && comm == subject").want(t, map[string]int{"site_add": calls})
	b.launch(t, "calls", "site_add", "--comm", "other").want(t, map[string]int{"site_add": 0})
	r := b.launch(t, "race state", "site_*", "-n", 77)
	total := 0
	for _, n := range testprog.Folded(t, r.output) {
		total += n
	}
	if total != 77 || !strings.Contains(r.Stdout, "semaphore") {
		t.Errorf("-n 77 gave %d hits: %+v", total, r)
	}
}

func TestCXXNamesAndLibstdcxxsMarker(t *testing.T) {
	t.Parallel()
	program := testprog.Compile(t, "c++", "trace/shapes.cc", "-O1")
	launch(t, nil, program, "geometry::Square::area", "usdt:libstdcxx:throw").want(t, map[string]int{
		"main;geometry::Square::area": 3, "main;fail;__cxa_throw;usdt:libstdcxx:throw": 1,
	})
	launch(t, nil, program, "geometry::Square::area(double) const").want(t, map[string]int{"geometry::Square::area": 1})
}

func TestPythonsMarker(t *testing.T) {
	t.Parallel()
	python := testprog.Need(t, "/usr/bin/python3")
	// Python 3.11 reaches this marker only while a profile function is set.
	r := launch(t, nil, python+" -I -S -c 'def leaf(): pass\nimport sys; sys.setprofile(lambda *_: None)\nfor _ in range(3): leaf()'",
		"--events", "usdt:python:function__entry name=arg2:string line=arg3 if name == leaf")
	const want = `usdt:python:function__entry {"name":"leaf","line":1}`
	r.wantEvents(t, want, want, want)
}

func TestGoSurvivesAndCountsOnce(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	for _, link := range []string{"-ldflags=", "-ldflags=-s"} {
		p := testprog.Start(t, testprog.Go(t, "./testdata/trace/goroutines", link))
		// The runtime's signal handler runs with SIGTRAP blocked.
		tr := attach(t, p.PID, "main.descend depth=arg1:s64", "runtime.sighandler", "runtime.newstack", "--sum", "depth")
		play(p, "", "", "")
		tr.end().want(t, map[string]int{"main.descend": 3 * 4 * 1275})
		play(p, "")
	}
}

// Preemption takes a goroutine away from a hardware breakpoint, and later brings it back there.
func TestGoCountsOnceInHardware(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	p := testprog.Start(t, testprog.Go(t, "./testdata/trace/goroutines", "-ldflags="))
	needHardware(t)
	tr := attach(t, p.PID, "main.descend", "--breakpoints=hardware")
	play(p, "", "", "")
	tr.end().want(t, map[string]int{"main.descend": 3 * 4 * 50})
}
