package access

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
)

// facts is what the checks go by.
type facts struct {
	pid          int
	self, target procfs.Status // the target's is empty if it cannot be read
	stat         procfs.Stat
}

type check func(*facts) Result

func survey(pid int) *facts {
	f := &facts{pid: pid}
	f.self, _ = os.ReadFile("/proc/self/status")
	if pid != 0 {
		f.target, _ = procfs.ReadStatus(pid)
		f.stat, _ = procfs.ReadStat(pid)
	}
	return f
}

// subject names the target in a sentence.
func (f *facts) subject() string {
	if f.stat.Name == "" {
		return "pid " + strconv.Itoa(f.pid)
	}
	return f.stat.Name + " (pid " + strconv.Itoa(f.pid) + ")"
}

func (f *facts) privileged() bool { return f.self.Bit("CapEff", unix.CAP_SYS_PTRACE) }

// isOurDescendant reports whether the target is below us in the tree of processes.
func (f *facts) isOurDescendant() bool {
	const deepest = 1000
	stat := f.stat
	for i := 0; i < deepest && stat.Parent != 0; i++ {
		if stat.Parent == os.Getpid() {
			return true
		}
		stat, _ = procfs.ReadStat(stat.Parent)
	}
	return false
}

// anyTracer returns the tracer of the first thread that has one other than us, or 0. Each is traced by itself.
func anyTracer(pid int) int {
	tasks, err := procfs.OpenDir(procfs.Path(pid) + "/task")
	if err != nil {
		return 0
	}
	defer tasks.Close()
	tids, _ := tasks.IDs()
	for _, tid := range tids {
		status, _ := procfs.ReadStatus(tid)
		if tracer := status.Int("TracerPid"); tracer != 0 && !isOurThread(tracer) {
			return tracer
		}
	}
	return 0
}

func isOurThread(tid int) bool { return unix.Tgkill(os.Getpid(), tid, 0) == nil }

// yamaScope returns -1 on a kernel without Yama.
func yamaScope() int {
	text, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	scope, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return -1
	}
	return scope
}

// hidesProcesses reports whether /proc is mounted so that users see only their own.
func hidesProcesses() bool {
	mounts, _ := os.ReadFile("/proc/self/mounts")
	hides := false
	for line := range strings.Lines(string(mounts)) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[1] == "/proc" {
			hides = strings.Contains(fields[3], "hidepid=")
		}
	}
	return hides
}

// inOwnPIDNamespace reports whether we are in a container's PID namespace rather than the machine's.
func inOwnPIDNamespace() bool {
	const initial = "pid:[4026531836]" // fixed in the kernel
	ours, err := os.Readlink("/proc/self/ns/pid")
	return err == nil && ours != initial
}

// userName reads /etc/passwd itself: os/user would link the binary to libc wherever cgo is on.
func userName(uid int) string {
	passwd, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(passwd)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == strconv.Itoa(uid) {
			return fields[0]
		}
	}
	return "uid " + strconv.Itoa(uid)
}
