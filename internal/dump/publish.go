package dump

import (
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
)

// publish writes a snapshot out as plain data.
func publish(p *snapshot.Process, withRegisters bool) stack.Process {
	plain := stack.Process{
		PID: p.PID, Parent: p.Parent, Name: p.Name, Exe: p.Exe, Core: p.Core, Command: p.Command,
		Arch: p.Space.Target().Arch.Name, Warnings: p.Warnings, Notes: p.Notes, Crash: p.Crash,
		Threads: make([]stack.Thread, len(p.Threads)),
	}
	for i := range p.Threads {
		plain.Threads[i] = publishThread(&p.Threads[i], withRegisters)
	}
	for i := range p.Tasks {
		task := publishTask(&p.Tasks[i])
		if task.Kind == stack.KindGoroutine {
			task.Kind = ""
			plain.Goroutines = append(plain.Goroutines, task)
		} else {
			plain.Tasks = append(plain.Tasks, task)
		}
	}
	for _, f := range p.Findings {
		finding := publishFinding(f)
		if !f.Elsewhere {
			plain.Findings = append(plain.Findings, finding)
		}
		if f.Kind == stack.Deadlock && len(finding.Threads) > 0 {
			plain.Deadlocks = append(plain.Deadlocks, finding.Threads)
		}
	}
	return plain
}

func publishThread(t *snapshot.Thread, withRegisters bool) stack.Thread {
	plain := stack.Thread{
		TID: t.TID, Name: t.Name, State: procfs.StateName(byte(t.State)),
		RuntimeName: t.RuntimeName, RuntimeState: t.RuntimeState, Activity: t.Activity,
		End: t.End.Reason.String(), EndDetail: t.EndDetail, Frames: t.Frames,
		Kernel: t.Kernel, WaitChannel: t.WaitChannel, Wait: publishWait(t.Wait), Holds: t.Holds, System: t.System,
	}
	switch {
	case t.Unread != "":
		plain.End, plain.EndDetail = "not read", t.Unread
	case t.Regs.Arch == nil:
		plain.End = "exited"
	case withRegisters:
		plain.Registers = map[string]stack.Hex{}
		for reg, name := range t.Regs.Arch.Names {
			if value, known := t.Regs.Get(regs.Reg(reg)); known {
				plain.Registers[name] = stack.Hex(value)
			}
		}
	}
	if call := t.Call; call != nil {
		plain.Syscall = &stack.Syscall{Number: call.Number, Name: syscalls.Name(call.Arch, call.Number)}
		for i, arg := range call.Args {
			plain.Syscall.Args[i] = stack.Hex(arg)
		}
	}
	return plain
}

func publishTask(t *snapshot.Task) stack.Coroutine {
	return stack.Coroutine{
		ID: t.ID, Kind: t.Kind, Name: t.Name, State: t.State, End: t.End, Frames: t.Frames, Creator: t.Creator,
		TID: t.TID, System: t.System, Moved: t.Moved, Wait: publishWait(t.Wait), Waited: t.Waited, Labels: t.Labels,
		AwaitedBy: publishNodes(t.AwaitedBy),
	}
}

func publishWait(w *snapshot.Wait) *stack.Wait {
	if w == nil {
		return nil
	}
	plain := &stack.Wait{What: w.What, Kind: w.Kind, Address: stack.Hex(w.Address), Timed: w.Timed, OwnerGone: w.OwnerGone}
	if len(w.Owners) == 1 && w.Owners[0].IsThread() {
		plain.Owner = int(w.Owners[0].ID)
	} else {
		plain.Owners = publishNodes(w.Owners)
	}
	return plain
}

func publishNodes(nodes []snapshot.Node) (plain []stack.Owner) {
	for _, n := range nodes {
		plain = append(plain, stack.Owner(n))
	}
	return plain
}

func publishFinding(f snapshot.Finding) stack.Finding {
	plain := stack.Finding{Kind: f.Kind, Summary: f.Summary, Threads: []int{}, Behind: []int{}}
	for _, n := range f.Members {
		switch {
		case n.IsThread():
			plain.Threads = append(plain.Threads, int(n.ID))
		case n.Kind == stack.KindGoroutine:
			plain.Goroutines = append(plain.Goroutines, n.ID)
		default:
			plain.Tasks = append(plain.Tasks, n.ID)
		}
	}
	if len(plain.Threads) < len(f.Members) {
		plain.Members = publishNodes(f.Members)
	}
	for _, n := range f.Behind {
		if n.IsThread() {
			plain.Behind = append(plain.Behind, int(n.ID))
		}
	}
	return plain
}
