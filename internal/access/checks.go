package access

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// attempt is the name of the checks that try rather than reason.
const attempt = "attempt"

func passed(name, format string, args ...any) Result {
	return Result{Name: name, Verdict: OK, Detail: fmt.Sprintf(format, args...)}
}

// needsCapability is a denial that CAP_SYS_PTRACE would lift; otherwise is another way, if there is one.
func needsCapability(name, detail, otherwise string) Result {
	fix := "run fpstack with sudo"
	if os.Geteuid() == 0 {
		fix = "root here lacks CAP_SYS_PTRACE, so add it (docker run --cap-add SYS_PTRACE)"
	}
	if otherwise != "" {
		fix += ", or " + otherwise
	}
	return Result{name, Denied, detail, fix, "--cap-add SYS_PTRACE", `securityContext: {capabilities: {add: ["SYS_PTRACE"]}}`}
}

func checkProc(f *facts) Result {
	switch {
	case len(f.self) == 0 && !procfs.Mounted():
		return Result{Name: "/proc", Verdict: Denied, Detail: "/proc is not mounted", Fix: "mount it: mount -t proc proc /proc"}
	case procfs.CheckOurs() != nil:
		return Result{Name: "/proc", Verdict: Denied, Detail: "/proc belongs to another PID namespace, so its numbers are not ours",
			Fix: "mount our own: unshare --mount-proc, or nsenter --mount"}
	case f.pid == 0 && hidesProcesses() && !f.privileged():
		return Result{Name: "/proc", Verdict: Limited, Detail: "/proc hides other users' processes (hidepid)", Fix: "run fpstack as the target's user"}
	}
	return passed("/proc", "mounted, and of our PID namespace")
}

func checkProcess(f *facts) Result {
	r := Result{Name: "process", Verdict: Denied}
	switch {
	case len(f.target) == 0 && hidesProcesses() && !errors.Is(unix.Kill(f.pid, 0), unix.ESRCH):
		r.Detail = f.subject() + " exists, but /proc hides it (mounted with hidepid)"
		r.Fix = "run fpstack as the process's user, or with sudo"
	case len(f.target) == 0 && inOwnPIDNamespace():
		r.Detail = fmt.Sprintf("no such process: pid %d is not in this container's PID namespace", f.pid)
		r.Fix = "take the PID from ps in here, or share the target's namespace"
		r.Docker, r.Kubernetes = "--pid container:NAME", "shareProcessNamespace: true"
	case len(f.target) == 0:
		r.Detail, r.Fix = fmt.Sprintf("no such process: pid %d", f.pid), "it may have exited; find its PID with ps or pidof"
	case f.stat.KernelThread:
		r.Detail = f.subject() + " is a kernel thread, which has no user stack"
		r.Fix = fmt.Sprintf("root can read its kernel stack in /proc/%d/stack", f.pid)
	case f.stat.Dead() && f.target.Int("Threads") <= 1:
		r.Detail = f.subject() + " is a zombie: it has exited, and has no stack left"
		r.Fix = fmt.Sprintf("its parent has not waited for it, so look there: fpstack %d", f.stat.Parent)
	case !kernel.HasSyscallFile() && leaderHasExited(f.target):
		r.Detail = "the main thread of " + f.subject() + " has exited, and this kernel then hides the others, as gVisor does"
		r.Fix = "have the main thread wait for them instead"
	default:
		return passed("process", "%s", f.subject())
	}
	return r
}

func leaderHasExited(thread procfs.Status) bool {
	leader, _ := procfs.ReadStat(thread.Int("Tgid"))
	return leader.Dead()
}

func checkOurselves(f *facts) Result {
	if f.privileged() {
		return passed("user", "%s has CAP_SYS_PTRACE, and may trace any user's processes", userName(os.Geteuid()))
	}
	r := needsCapability("user", userName(os.Geteuid())+" lacks CAP_SYS_PTRACE, and may trace only its own processes", "")
	r.Verdict, r.Fix = Limited, "for the others, "+r.Fix
	return r
}

func checkUser(f *facts) Result {
	// The kernel compares our real ID with the target's real, effective and saved ones.
	other := func(key string, ours int) (int, bool) {
		ids := f.target.Ints(key)
		if i := slices.IndexFunc(ids[:min(len(ids), 3)], func(id int) bool { return id != ours }); i >= 0 {
			return ids[i], true
		}
		return ours, false
	}
	uid, otherUser := other("Uid", os.Getuid())
	gid, otherGroup := other("Gid", os.Getgid())
	opensAny := f.self.Bit("CapEff", unix.CAP_DAC_OVERRIDE) || f.self.Bit("CapEff", unix.CAP_DAC_READ_SEARCH)
	switch {
	case f.privileged() && otherUser && !opensAny:
		return Result{"user", Denied,
			fmt.Sprintf("permission denied: the files of %s in /proc belong to %s, and CAP_SYS_PTRACE alone does not open them", f.subject(), userName(uid)),
			"add CAP_DAC_OVERRIDE too, or run fpstack as that user",
			"--cap-add SYS_PTRACE --cap-add DAC_OVERRIDE", `securityContext: {capabilities: {add: ["SYS_PTRACE", "DAC_OVERRIDE"]}}`}
	case f.privileged():
		return passed("user", "we have CAP_SYS_PTRACE")
	case otherUser:
		detail := fmt.Sprintf("permission denied: %s belongs to another user, %s", f.subject(), userName(uid))
		return needsCapability("user", detail, "run it as that user")
	case otherGroup:
		return needsCapability("user", fmt.Sprintf("permission denied: %s runs in another group, gid %d", f.subject(), gid), "run it in that group")
	}
	return passed("user", "it is %s's, as we are", userName(uid))
}

func checkDumpable(f *facts) Result {
	// The kernel gives the files of such a process to root. Root's own show it only by refusing.
	info, err := os.Stat(procfs.Path(f.pid) + "/mem")
	uids := f.target.Ints("Uid")
	if f.privileged() || f.stat.Dead() || err != nil || len(uids) < 2 {
		return passed("dumpable", "not in the way")
	}
	_, refused := os.Readlink(procfs.Path(f.pid) + "/exe")
	rootsOwn := uids[1] == 0 && refused != nil && checkUser(f).Verdict == OK && checkCapabilities(f).Verdict == OK
	if int(info.Sys().(*syscall.Stat_t).Uid) == uids[1] && !rootsOwn {
		return passed("dumpable", "yes")
	}
	return needsCapability("dumpable",
		"permission denied: "+f.subject()+" is not dumpable (it changed its user, is set-uid, or asked for that)",
		"have it call prctl(PR_SET_DUMPABLE, 1)")
}

func checkCapabilities(f *facts) Result {
	for capability := range 64 {
		if !f.privileged() && f.target.Bit("CapPrm", capability) && !f.self.Bit("CapEff", capability) && sameUserNamespace(f.pid) {
			return needsCapability("capabilities", "permission denied: "+f.subject()+" has capabilities that we lack", "")
		}
	}
	return passed("capabilities", "not in the way")
}

// sameUserNamespace goes by the map of IDs, which anyone may read.
func sameUserNamespace(pid int) bool {
	ours, _ := os.ReadFile("/proc/self/uid_map")
	theirs, _ := os.ReadFile(procfs.Path(pid) + "/uid_map")
	return string(ours) == string(theirs)
}

func checkYama(f *facts) Result {
	const relax = "sysctl kernel.yama.ptrace_scope=0"
	scope := yamaScope()
	switch {
	case scope < 0:
		return passed("yama", "this kernel has none")
	case scope >= 3:
		return Result{Name: "yama", Verdict: Denied, Detail: "Yama forbids all tracing (ptrace_scope 3)",
			Fix: "only a reboot lowers that; fpstack dump still reads a core file"}
	case scope == 0, f.privileged(), scope == 1 && f.pid != 0 && (f.isOurDescendant() || readable(f.pid)):
		return passed("yama", "ptrace_scope %d allows it", scope)
	case scope == 2:
		return needsCapability("yama", "Yama allows tracing only with CAP_SYS_PTRACE (ptrace_scope 2)", relax)
	}
	r := needsCapability("yama", "Yama allows tracing only of our own descendants (ptrace_scope 1)", relax)
	r.Fix = "fpstack -c works, with --dump-after for a hang; for a PID, " + r.Fix
	if f.pid == 0 {
		r.Verdict = Limited
	}
	return r
}

func checkSeccomp(f *facts) Result {
	switch {
	case f.self.Int("Seccomp") == 0:
		return passed("seccomp", "no filter")
	case !tracee.Forbidden():
		return passed("seccomp", "the filter allows ptrace")
	}
	return Result{"seccomp", Denied, "a seccomp filter forbids ptrace, so only blocked threads can be read",
		"allow ptrace in the container's or service's profile (see fpstack doctor)",
		"--security-opt seccomp=unconfined", "securityContext: {seccompProfile: {type: Unconfined}}"}
}

func checkTracer(f *facts) Result {
	tracer := anyTracer(f.pid)
	if tracer == 0 {
		return passed("tracer", "no other is attached")
	}
	status, _ := procfs.ReadStatus(tracer)
	status, _ = procfs.ReadStatus(status.Int("Tgid")) // the tracing thread may have another name
	return Result{Name: "tracer", Verdict: Limited, Fix: "detach that, as a thread can have only one tracer",
		Detail: fmt.Sprintf("%s (pid %d) is already tracing it, so only blocked threads can be read", status.Field("Name"), status.Int("Tgid"))}
}

// checkUnseenTracer is for a refusal to attach to a process whose memory opens, which takes the same permission.
func checkUnseenTracer(f *facts) Result {
	if !readable(f.pid) {
		return passed("tracer", "none is to blame")
	}
	return Result{Name: "tracer", Verdict: Limited, Fix: "end that, as a thread can have only one tracer",
		Detail: "another tracer had it just then, such as a second fpstack or one outside this PID namespace"}
}

// blameSecurityModule is what is left when the kernel refuses for no reason that we can see.
func blameSecurityModule(f *facts) Result {
	return Result{attempt, Denied, "permission denied for " + f.subject() + ", by a security module (AppArmor, SELinux, Landlock) or across a user namespace",
		"look in the kernel's log, or run fpstack in the target's own container",
		"--security-opt apparmor=unconfined", "securityContext: {appArmorProfile: {type: Unconfined}}"}
}

// readable opens the process's memory, which takes the same permission as attaching to it.
func readable(pid int) bool {
	process, err := ptrace.Open(pid)
	if err == nil {
		_ = process.Close()
	}
	return !errors.Is(err, os.ErrPermission)
}

func tryProcess(f *facts) Result {
	if !readable(f.pid) {
		return blameSecurityModule(f)
	}
	return passed(attempt, "its memory can be read")
}

// tryChild attaches to a child that never gets to run a program.
func tryChild(f *facts) Result {
	child, err := launch.Start([]string{"/proc/self/exe"})
	if err == nil {
		tracee.OnOwnThread(func(*tracee.Thread) { err = tracee.Seize(child.PID, 0) })
		child.Abandon()
	}
	if err == nil {
		return passed(attempt, "attached to a child of ours, so fpstack -c works")
	}
	r := blameSecurityModule(f)
	r.Detail = fmt.Sprintf("cannot attach to a child of ours (%v): a security module or a tracer of ours is in the way", err)
	return r
}
