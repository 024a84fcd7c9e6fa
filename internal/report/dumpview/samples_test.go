package dumpview

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/stack"
)

// frames makes a stack of calls such as "main bank.c:7", "read libc.so.6" and "? app".
func frames(calls ...string) []stack.Frame {
	var made []stack.Frame
	for _, call := range calls {
		function, where, _ := strings.Cut(call, " ")
		f := stack.Frame{Function: strings.TrimPrefix(function, "?"), Module: "/srv/app", Offset: stack.Hex(0x1000 + len(call)), Via: "cfi", Lang: stack.Native}
		if file, line, ok := strings.Cut(where, ":"); ok {
			f.File = "/src/" + file
			f.Line, _ = strconv.Atoi(line)
		} else {
			f.Module = "/lib/" + where
		}
		if strings.HasSuffix(f.File, ".go") {
			f.Lang = stack.Go
		}
		f.PC = 0x550000 + f.Offset
		made = append(made, f)
	}
	return made
}

var (
	lockFrames   = frames("__lll_lock_wait libc.so.6", "pthread_mutex_lock libc.so.6")
	threadBottom = frames("start_thread libc.so.6", "clone3 libc.so.6")
)

func dumpOf(processes ...stack.Process) *stack.Dump {
	return &stack.Dump{Schema: stack.Schema, Processes: processes}
}

func sleeper(tid int, name string, wait *stack.Wait, frames []stack.Frame) stack.Thread {
	return stack.Thread{TID: tid, Name: name, State: "sleeping", End: stack.Root, Wait: wait, Frames: frames}
}

func mutex(name string, owner int) *stack.Wait {
	return &stack.Wait{Kind: stack.WaitMutex, What: "mutex " + name, Owner: owner, Address: 0x4040}
}

func reading(what string) *stack.Wait { return &stack.Wait{Kind: stack.WaitIO, What: what} }

func samples() map[string]*stack.Dump {
	return map[string]*stack.Dump{"deadlock": deadlock(), "overflow": overflow(), "tree": tree(), "go": goProgram(), "details": details(), "tasks": service()}
}

func deadlock() *stack.Dump {
	locking := func(call string) []stack.Frame { return slices.Concat(lockFrames, frames(call), threadBottom) }
	p := stack.Process{PID: 81, Name: "bank", Deadlocks: [][]int{{83, 84}}, Threads: []stack.Thread{
		sleeper(81, "bank", reading("accept on 127.0.0.1:6379"), frames("accept libc.so.6", "main bank.c:70")),
		sleeper(83, "worker-1", mutex("ledger", 84), locking("transfer bank.c:10")),
		sleeper(84, "worker-2", mutex("accounts", 83), locking("audit bank.c:31")),
	}}
	finding := stack.Finding{Kind: stack.Deadlock, Summary: "DEADLOCK of 2 threads; 98 more wait behind it", Threads: []int{83, 84}}
	for i := 3; i <= 100; i++ {
		p.Threads = append(p.Threads, sleeper(82+i, "worker-"+strconv.Itoa(i), mutex("ledger", 84), locking("request bank.c:52")))
		finding.Behind = append(finding.Behind, 82+i)
	}
	p.Findings = []stack.Finding{finding}
	return dumpOf(p)
}

func overflow() *stack.Dump {
	address := stack.Hex(0x7ffe17465ff8)
	deep := slices.Concat(frames("skip_space parse.c:5"), slices.Repeat(frames("value parse.c:20", "array parse.c:41"), 100_000), frames("main parse.c:90"))
	idle := frames("pause libc.so.6", "idle parse.c:60")
	return dumpOf(stack.Process{
		PID: 7, Name: "parse", Core: "core.7",
		Crash: &stack.Crash{TID: 7, Signal: "SIGSEGV", Number: 11, Code: "SEGV_MAPERR", Cause: "stack overflow", Address: &address, Detail: "the stack guard"},
		Threads: []stack.Thread{
			sleeper(8, "", nil, idle), sleeper(9, "", nil, idle), {TID: 7, Name: "parse", State: "running", End: stack.Root, Frames: deep},
		},
	})
}

func tree() *stack.Dump {
	process := func(pid, parent int, command string, wait *stack.Wait, frames []stack.Frame) stack.Process {
		return stack.Process{
			PID: pid, Parent: parent, Name: "nginx", Command: []string{command}, Warnings: []string{"nginx is stripped"},
			Threads: []stack.Thread{sleeper(pid, "nginx", wait, frames)},
		}
	}
	dump := dumpOf(process(20, 1, "nginx: master process", reading("waiting for a signal"), frames("sigsuspend libc.so.6", "? nginx")))
	for pid := 21; pid <= 24; pid++ {
		worker := frames("epoll_wait libc.so.6", "? nginx")
		worker[0].PC += stack.Hex(pid) << 32 // the same place, wherever it was loaded
		dump.Processes = append(dump.Processes, process(pid, 20, "nginx: worker process", reading("epoll_wait on fd "+strconv.Itoa(pid-15)), worker))
	}
	failed := process(25, 20, "nginx: cache manager", nil, frames("abort libc.so.6", "expire cache.c:9"))
	failed.Crash = &stack.Crash{TID: 25, Signal: "SIGABRT", Number: 6, Code: "SI_TKILL", Cause: "abort", Message: "free(): invalid pointer"}
	dump.Processes = append(dump.Processes, failed)
	return dump
}

func goProgram() *stack.Dump {
	inRead, parked := frames("syscall.read zsyscall.go:7", "main.main main.go:12"), frames("runtime.futex sys.go:5")
	p := stack.Process{PID: 30, Name: "server", Threads: []stack.Thread{sleeper(30, "server", reading("read on fd 0 (pipe)"), inRead), sleeper(31, "server", nil, parked)}}
	p.Threads[0].Syscall, p.Threads[1].System = &stack.Syscall{Name: "read"}, true
	p.Goroutines = []stack.Coroutine{
		{ID: 2, State: "GC sweep wait", End: stack.Root, Frames: frames("runtime.bgsweep mgcsweep.go:280"), System: true},
		{ID: 1, State: "syscall", End: stack.Root, Frames: inRead, TID: 30},
		{ID: 5, State: "runnable", End: stack.Root, Frames: frames("main.tick main.go:40"), Moved: true},
	}
	for id := range uint64(1500) {
		p.Goroutines = append(p.Goroutines, stack.Coroutine{
			ID: 10 + id, State: "chan receive", End: stack.Root, Frames: frames("main.leak main.go:30"), Creator: &frames("main.main main.go:9")[0],
		})
	}
	return dumpOf(p)
}

// details has every mark that a frame or a thread can carry, and text that is out to do harm.
func details() *stack.Dump {
	const hostile = "\x1b[2J\n\u202e\"\\\U0001f600"
	mixed := frames("on_alarm app.c:3", "scale app.c:8", "resize app.c:12", "thumbnail app.py:4", strings.Repeat("Long::", 30)+"run app.c:20", "stale app.c:30")
	mixed[1].Inlined, mixed[1].Via, mixed[2].Via, mixed[3].Lang, mixed[5].Via = true, "signal", "signal", stack.Python, "guess"
	mixed[2].BuildID, mixed[2].Module = "c0ffee", "/lib/libimage.so.2"
	mixed[2].Args = []stack.Variable{{Name: "width", Type: "int", Value: "640"}, {Name: "image", Missing: "optimised out"}}
	mixed[2].Locals = []stack.Variable{{Name: "title", Value: hostile}}
	locking := frames("syscall libc.so.6", "std::futex_wait futex.rs:7", "std::Mutex::lock mutex.rs:9", "serve main.rs:5")
	locking[1].Inlined, locking[2].Inlined = true, true
	kernel := frames("nfs_wait_bit_killable [nfs]", "vfs_fsync [kernel]", "__x64_sys_fsync [kernel]", "do_syscall_64 [kernel]")
	return dumpOf(stack.Process{PID: 40, Name: hostile, Exe: hostile, Arch: "amd64", Command: []string{"app", hostile}, Warnings: []string{hostile}, Threads: []stack.Thread{
		{TID: 40, Name: "app", State: "zombie", End: "exited"},
		{
			TID: 41, Name: "resizer", State: "running", End: "no unwind information", Frames: mixed, Holds: []string{"GIL"},
			Registers: map[string]stack.Hex{"rip": 0x551000, "rsp": 0x7ffc0000, "r8": 8, "r10": 1<<64 - 1},
		},
		{TID: 42, Name: "saver", State: "disk sleep", End: stack.Root, Frames: frames("fsync libc.so.6"), Kernel: kernel, Wait: reading("fsync on fd 3 (" + hostile + ")")},
		{
			TID: 43, Name: hostile, State: "sleeping", End: "stack not copied", EndDetail: "0x7000 cannot be read: unmapped", WaitChannel: "futex_wait",
			Frames: frames(hostile + " " + hostile), Syscall: &stack.Syscall{Number: 202, Name: "futex", Args: [6]stack.Hex{0x4040, 128, 2}},
			Wait: &stack.Wait{Kind: stack.WaitMutex, What: "mutex ledger", Owner: 39, OwnerGone: stack.Exited, Timed: true},
		},
		sleeper(45, "server", nil, locking),
		{TID: 44, Name: "spinner", State: "running", End: "not read", EndDetail: "did not stop in time"},
	}})
}

// service has what a runtime can add: names, states, notes, and tasks that hang.
func service() *stack.Dump {
	const hostile = "\x1b[2J\n"
	heldBy := func(name string, id uint64) *stack.Wait {
		return &stack.Wait{Kind: stack.WaitMutex, What: "lock " + name, Owners: []stack.Owner{{Kind: stack.KindAsyncio, ID: id}}}
	}
	task := func(id uint64, wait *stack.Wait, call string) stack.Coroutine {
		return stack.Coroutine{ID: id, Kind: stack.KindAsyncio, Name: "Task-" + strconv.FormatUint(id, 10), State: "pending", End: stack.Root, Wait: wait, Frames: frames(call)}
	}
	p := stack.Process{
		PID: 50, Name: "service", Notes: []string{"garbage is being collected" + hostile},
		Threads: []stack.Thread{sleeper(50, "service", reading("epoll_wait on fd 3"), frames("main app.c:3"))},
		Tasks:   []stack.Coroutine{task(1, heldBy("b", 2), "forward app.c:5"), task(2, heldBy("a", 1), "backward app.c:9")},
	}
	for id := range uint64(50) {
		request := task(3+id, &stack.Wait{Kind: stack.WaitIO, What: "read on fd " + strconv.FormatUint(10+id, 10)}, "handle app.c:20")
		request.Waited, request.Labels = time.Duration(60+id)*time.Second, map[string]string{"route": "/" + strconv.FormatUint(id%2, 10), "user": hostile}
		p.Tasks = append(p.Tasks, request)
	}
	stuck := stack.Finding{Kind: stack.Stuck, Summary: "STUCK: 10 threads waiting for 2 locks whose owners are not known"}
	for i := range 10 {
		t := sleeper(51+i, "service", &stack.Wait{Kind: stack.WaitMutex, What: "Lock pool", Address: stack.Hex(0x1000 + i/8*16)}, frames("work app.c:30"))
		t.RuntimeName, t.RuntimeState, t.Activity = "worker-"+strconv.Itoa(i), "BLOCKED", "GET /orders"+hostile
		p.Threads, stuck.Threads = append(p.Threads, t), append(stuck.Threads, t.TID)
	}
	p.Threads = append(p.Threads, stack.Thread{TID: 70, State: "sleeping", System: true, Frames: frames("collect gc.c:1")})
	cycle := []stack.Owner{{Kind: stack.KindAsyncio, ID: 1}, {Kind: stack.KindAsyncio, ID: 2}}
	p.Findings = []stack.Finding{{Kind: stack.Deadlock, Summary: "DEADLOCK of 2 tasks", Tasks: []uint64{1, 2}, Members: cycle}, stuck}
	dump := dumpOf(p)
	dump.Time, dump.Host = time.Unix(1e9, 0).UTC(), "web-1"
	return dump
}
