package archtest

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/internal/testprog/guest"
	"github.com/fpstack/fpstack/regs"
)

// confinedMark is set for a test that another has started again under some restriction.
const confinedMark = "FPSTACK_CONFINED"

// confined runs tests in a second process of this test binary, which run starts.
func confined(t *testing.T, run func(*exec.Cmd) error, tests func(*testing.T)) {
	if os.Getenv(confinedMark) != "" {
		tests(t)
		return
	}
	testprog.Slow(t)
	needAMD64(t)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	amd64.files(t, "scene-.*|work.*") // built here, where that is quick and the result is kept
	var output strings.Builder
	cmd := exec.Command(self, guest.TestArguments(t)...)
	cmd.Env = append(os.Environ(), confinedMark+"=1", "FPSTACK_BINARY="+testprog.StaticBinary(t))
	cmd.Stdout, cmd.Stderr = &output, &output
	err = run(cmd)
	t.Log("\n| " + strings.ReplaceAll(output.String(), "\n", "\n| "))
	if err != nil || !strings.Contains(output.String(), "--- PASS: "+t.Name()+" ") {
		t.Errorf("it did not pass: %v", err)
	}
}

// A filter is a seccomp program for x86-64. Each rule leaves the call's number loaded for the next.
type filter []unix.SockFilter

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

// unless skips some instructions unless what is loaded passes a test.
func unless(test uint16, value uint32, skip int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(skip)}
}

func fail(errno unix.Errno) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

var allow = unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}

// byFirstArgument adds a rule: a call has one result if its first argument passes the test for any of the values, and else another.
func (f *filter) byFirstArgument(call uint32, test uint16, values []uint32, then, otherwise unix.SockFilter) {
	const firstArgumentAt = 16
	*f = append(*f, unless(unix.BPF_JEQ, call, 2+2*len(values)), load(firstArgumentAt))
	for _, value := range values {
		*f = append(*f, unless(test, value, 1), then)
	}
	*f = append(*f, otherwise)
}

// run runs a command under the filter, with only these capabilities if any are given.
func (f filter) run(cmd *exec.Cmd, capabilities ...int) error {
	ended := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, since the restrictions stay with the thread
		ended <- f.runOnThisThread(cmd, capabilities)
	}()
	return <-ended
}

func (f filter) runOnThisThread(cmd *exec.Cmd, capabilities []int) error {
	f = slices.Concat(filter{load(0)}, f, filter{allow})
	if os.Getuid() != 0 {
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // the next call fails if this did
	}
	program := &unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); errno != 0 {
		return fmt.Errorf("seccomp: %w", errno)
	}
	for c := 0; c < 64 && capabilities != nil; c++ {
		if !slices.Contains(capabilities, c) {
			_ = unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(c), 0, 0, 0) // the tests check what is left
		}
	}
	return cmd.Run()
}

// dockerCapabilities is what a container gets by default.
var dockerCapabilities = []int{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID,
	unix.CAP_SETPCAP, unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_RAW, unix.CAP_SYS_CHROOT, unix.CAP_MKNOD, unix.CAP_AUDIT_WRITE, unix.CAP_SETFCAP,
}

// dockerDenies is the calls of x86-64 that Docker's default profile, as of June 2026, does not allow with those capabilities.
const dockerDenies = `syslog uselib ustat sysfs vhangup pivot_root _sysctl acct settimeofday mount umount2 swapon swapoff reboot
	sethostname setdomainname iopl ioperm create_module init_module delete_module get_kernel_syms query_module quotactl nfsservctl
	getpmsg putpmsg afs_syscall tuxcall security lookup_dcookie clock_settime vserver mbind set_mempolicy get_mempolicy kexec_load
	add_key request_key keyctl migrate_pages unshare move_pages perf_event_open fanotify_init open_by_handle_at setns kcmp finit_module
	kexec_file_load bpf userfaultfd uprobe io_uring_setup io_uring_enter io_uring_register open_tree move_mount fsopen fsconfig fsmount
	fspick pidfd_getfd process_madvise mount_setattr quotactl_fd set_mempolicy_home_node lsm_get_self_attr lsm_set_self_attr lsm_list_modules`

func dockerFilter(t *testing.T) filter {
	const lastKnown, cloneThree, clone, socket, personality = 466, 435, 56, 41, 135
	const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET
	denied := fail(unix.EPERM)
	f := filter{unless(unix.BPF_JGT, lastKnown, 1), fail(unix.ENOSYS), unless(unix.BPF_JEQ, cloneThree, 1), fail(unix.ENOSYS)}
	for name := range strings.FieldsSeq(dockerDenies) {
		number, known := syscalls.Number(regs.AMD64, name)
		if !known {
			t.Fatalf("%s is no system call", name)
		}
		f = append(f, unless(unix.BPF_JEQ, uint32(number), 1), denied)
	}
	f.byFirstArgument(clone, unix.BPF_JSET, []uint32{namespaces}, denied, allow)
	f.byFirstArgument(socket, unix.BPF_JEQ, []uint32{unix.AF_ALG, unix.AF_VSOCK}, denied, allow)
	f.byFirstArgument(personality, unix.BPF_JEQ, []uint32{0, 8, 0x20000, 0x20008, 0xffffffff}, allow, denied)
	return f
}

// mainJobs is what every environment that has all of Linux's ptrace must be able to do.
func (p platform) mainJobs(t *testing.T) {
	p.basics(t)
	t.Run("crashes", p.crashes)
	t.Run("probes", p.probes)
}

func inDocker(t *testing.T, settings ...string) {
	testprog.NeedRoot(t)
	confined(t, func(cmd *exec.Cmd) error {
		cmd.Env = append(cmd.Env, settings...)
		return dockerFilter(t).run(cmd, dockerCapabilities...)
	}, func(t *testing.T) {
		const defaultSet = 0xa80425fb
		if status, _ := procfs.ReadStatus(os.Getpid()); status.Mask("CapEff") != defaultSet || unix.Unshare(0) != unix.EPERM {
			t.Fatalf("this is not as in a container:\n%s", status)
		}
		user := map[bool]string{true: "root", false: "nobody"}[os.Getenv(testprog.AsRoot) != ""]
		expect(t, succeed(t, "doctor").Stdout, user+" lacks CAP_SYS_PTRACE", "the filter allows ptrace", "attached to a child of ours")
		amd64.mainJobs(t)
	})
}

func TestDockerDefaultsAsAUser(t *testing.T) { inDocker(t) }
func TestDockerDefaultsAsRoot(t *testing.T)  { inDocker(t, testprog.AsRoot+"=1") }

// No package offers a kernel as old as 4.18, so a filter takes away the calls and the ptrace request that came later.
func TestCallsOfTheOldestKernel(t *testing.T) {
	const lastCall, ptrace = 334, 101
	f := filter{unless(unix.BPF_JGT, lastCall, 1), fail(unix.ENOSYS)}
	f.byFirstArgument(ptrace, unix.BPF_JEQ, []uint32{unix.PTRACE_GET_SYSCALL_INFO}, fail(unix.EIO), allow)
	confined(t, func(cmd *exec.Cmd) error { return f.run(cmd) }, func(t *testing.T) {
		amd64.mainJobs(t)
		t.Run("system calls", amd64.systemCalls)
	})
}

// Without PTRACE_GET_SYSCALL_INFO, the exit of a call that fails with ENOSYS looks like an entry.
func (p platform) systemCalls(t *testing.T) {
	events := succeed(t, "trace", "--events", "--no-lines", "syscall:tuxcall r=ret", "syscall:chdir path=arg1:string r=ret", "--", p.program(t, "nosys")).Stderr
	if strings.Count(events, "syscall:tuxcall r=-") != 3 || strings.Count(events, "r=-2") != 3 {
		t.Errorf("want three hits of each:\n%s", events)
	}
	expect(t, events, `path="?/no/such/place"? r=-2`)
}
