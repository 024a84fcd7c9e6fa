package python

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/google/go-cmp/cmp"
)

var dumps = flag.Int("dumps", 25, "how many dumps of a healthy program to check")

// A story is a dump with names in place of numbers.
type story struct {
	Waits    map[string]string // by the name of the thread or the task
	Findings []string          // each its kind and its members, in order of name
}

var numbers = regexp.MustCompile(`0x[0-9a-f]+|task \d+|\b\d{3,}\b`)

func tell(p stack.Process) story {
	names := map[string]string{}
	for _, t := range p.Threads {
		names[strconv.Itoa(t.TID)] = t.RuntimeName
	}
	for _, t := range p.Tasks {
		names[fmt.Sprint("task ", t.ID)] = t.Name
	}
	name := func(number string) string {
		if strings.HasPrefix(number, "0x") {
			return "0x"
		}
		return "<" + names[number] + ">"
	}
	s := story{Waits: map[string]string{}}
	add := func(who string, w *stack.Wait) {
		if w != nil && w.Kind != stack.WaitIO {
			s.Waits[who] = numbers.ReplaceAllStringFunc(strings.TrimPrefix(w.String(), "waiting for "), name)
		}
	}
	for _, t := range p.Threads {
		add(t.RuntimeName, t.Wait)
	}
	for _, t := range p.Tasks {
		add(t.Name, t.Wait)
	}
	for _, f := range p.Findings {
		var members []string
		for _, tid := range f.Threads {
			members = append(members, names[strconv.Itoa(tid)])
		}
		for _, id := range f.Tasks {
			members = append(members, names[fmt.Sprint("task ", id)])
		}
		slices.Sort(members)
		s.Findings = append(s.Findings, string(f.Kind)+": "+strings.Join(members, ", "))
	}
	slices.Sort(s.Findings)
	return s
}

func (want story) check(t *testing.T, p stack.Process) {
	t.Helper()
	if diff := cmp.Diff(want, tell(p)); diff != "" {
		t.Errorf("-want +got:\n%s\nwarnings: %q", diff, p.Warnings)
	}
}

// startLocks starts a scene of locks.py, and waits until it is at rest.
func (b build) startLocks(t *testing.T, scene string) int {
	cmd := b.command(t, "locks.py", scene)
	cmd.Env = append(cmd.Env, "MALLOC_ARENA_MAX=1") // for a small core
	p := testprog.Spawn(t, cmd)
	threads, _ := strconv.Atoi(p.Expect("ready"))
	awaitCalls(t, p.PID, threads)
	return p.PID
}

var threadDeadlocks = story{
	Waits: map[string]string{
		"a": "Lock ledger, held by <b>", "b": "Lock accounts, held by <a>", "behind": "Lock accounts, held by <a>",
		"c": "Lock bob.lock, held by <d>", "d": "Lock alice.lock, held by <c>",
		"e": "Lock shards[1], held by <f>", "f": "RLock audit, held by <e>",
		"self":   "Lock Slotted.guard, held by <self>",
		"joiner": "joining thread <joined>", "joined": "Lock shards[0], held by <joiner>",
		"single_0": "Future at 0x, which is queued for <single_0>",
	},
	Findings: []string{"deadlock: a, b", "deadlock: c, d", "deadlock: e, f", "deadlock: joined, joiner", "deadlock: self", "deadlock: single_0"},
}

func TestDeadlocksOfThreads(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		threadDeadlocks.check(t, b.dump(t, "--no-lines", b.startLocks(t, "deadlocks")))
	})
}

func TestDeadlocksOfThreadsInACore(t *testing.T) {
	eachKind(t, func(t *testing.T, b build) {
		threadDeadlocks.check(t, b.dump(t, "--no-lines", gcore(t, b.startLocks(t, "deadlocks"))))
	})
}

func TestADeadlockShowsTheProgramsOwnLine(t *testing.T) {
	b := firstBuild(t, "CPython from 3.9 on", func(b build) bool { return b.Version >= v3_9 })
	text := b.fpstack(t, "dump", "--no-lines", b.startLocks(t, "deadlocks"))
	if !regexp.MustCompile(`\n +\d+ a +nested locks.py:\d+ +waiting for Lock ledger, held by`).MatchString(text) {
		t.Error(text)
	}
}

func TestOwnersAreNeverGuessed(t *testing.T) {
	const starved = "a free worker of its own pool, to run a future"
	want := story{
		Waits: map[string]string{
			"let go": "Event never", "one": "Lock gate", "two": "Lock gate", "timed": "Lock gate, with a timeout",
			"late": "RLock audit, whose owner has exited", "starved_0": starved, "starved_1": starved,
		},
		Findings: []string{"abandoned-lock: late", "stuck: one, starved_0, starved_1, two"},
	}
	eachBuild(t, func(t *testing.T, b build) { want.check(t, b.dump(t, "--no-lines", b.startLocks(t, "stuck"))) })
}

func TestIdleThreadsAreNamedButNoFinding(t *testing.T) {
	want := story{Waits: map[string]string{
		"get": "an item from Queue jobs", "put": "room in Queue full", "join": "the items of Queue full to be done",
		"simple": "an item from SimpleQueue simple", "event": "Event never, with a timeout", "semaphore": "Semaphore permits",
		"condition": "Condition changed", "sleeper": "Condition plain", "taker": "Event never",
		"third": "the lock of Condition plain, held by <taker>", "holder": "Event never", "waiter": "Lock ledger, held by <holder>",
		"pool_0": "Event never", "result": "Future future, which <pool_0> runs", "futures": "futures",
		"importer": "Event never", "second": "the import lock of slow, held by <importer>",
	}}
	eachBuild(t, func(t *testing.T, b build) { want.check(t, b.dump(t, "--no-lines", b.startLocks(t, "idle"))) })
}

// checkHealthy dumps a program that contends for its locks. A lock's waiter may rightly be called stuck if the machine starves its holder.
func (b build) checkHealthy(t *testing.T, script string) {
	p := testprog.Spawn(t, b.command(t, script, "healthy"))
	p.Expect("ready")
	owned, stuck := 0, 0
	for n := 0; n < *dumps || owned == 0; n++ {
		if n > 20**dumps {
			t.Fatal("no dump shows a lock with an owner")
		}
		s := tell(b.dump(t, "--no-lines", p.PID))
		for _, finding := range s.Findings {
			if strings.HasPrefix(finding, "stuck") {
				stuck++
			} else {
				t.Errorf("%s in %v", finding, s.Waits)
			}
		}
		for _, wait := range s.Waits {
			owned += strings.Count(wait, "held by")
		}
	}
	t.Logf("%d dumps showed %d waits with an owner, and %d stuck findings", *dumps, owned, stuck)
}

func TestHealthyThreadsGiveNoDeadlock(t *testing.T) {
	eachKind(t, func(t *testing.T, b build) { b.checkHealthy(t, "locks.py") })
}
