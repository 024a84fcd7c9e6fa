package syscalls

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/regs"
)

// Arity returns how many argument registers a call uses, or all six where that is not known.
func Arity(arch *regs.Arch, name string) int {
	if arch == regs.I386 {
		if n, listed := i386ByArity.find(name); listed {
			return n
		}
		// The rest of its own are other calls with wider IDs, sizes or times.
		for _, suffix := range []string{"32", "_time64", "64"} {
			if base, wider := strings.CutSuffix(name, suffix); wider {
				if n, listed := byArity.find(base); listed {
					return n
				}
			}
		}
	}
	n, _ := byArity.find(name)
	return n
}

// An arityTable has, for each number of arguments, the names of the calls with that many.
type arityTable [7]string

func (table *arityTable) find(name string) (n int, listed bool) {
	for n, names := range table {
		if strings.Contains(names, name) && slices.Contains(strings.Fields(names), name) {
			return n, true
		}
	}
	return len(table) - 1, false
}

// i386ByArity has the calls that only i386 has, and those that differ there: a
// 64-bit argument takes two registers, and mmap and select take theirs from memory.
var i386ByArity = arityTable{
	0: `sgetmask sigreturn`,
	1: `mmap nice oldolduname olduname select sigpending ssetmask stime umount vm86old`,
	2: `bdflush oldfstat oldlstat oldstat signal socketcall ugetrlimit`,
	3: `fstatfs64 ftruncate64 readdir sigaction sigprocmask sigsuspend statfs64 truncate64 waitpid`,
	4: `fstatat64 lookup_dcookie readahead`,
	5: `_llseek _newselect fadvise64 pread64 preadv pwrite64 pwritev`,
	6: `fallocate fanotify_mark sync_file_range`,
}

var byArity = arityTable{
	0: `fork getegid geteuid getgid getpgrp getpid getppid gettid getuid inotify_init munlockall pause restart_syscall
		rt_sigreturn sched_yield setsid sync vfork vhangup`,
	1: `_sysctl acct adjtimex alarm brk chdir chroot close dup epoll_create epoll_create1 eventfd exit exit_group fchdir
		fdatasync fsync get_kernel_syms get_thread_area getpgid getsid inotify_init1 io_destroy iopl memfd_secret mlockall
		mq_unlink personality pipe pkey_free rmdir sched_get_priority_max sched_get_priority_min sched_getscheduler
		set_thread_area set_tid_address setfsgid setfsuid setgid setuid shmdt swapoff syncfs sysinfo time timer_delete
		timer_getoverrun times umask uname unlink unshare uselib userfaultfd`,
	2: `access arch_prctl capget capset chmod clock_adjtime clock_getres clock_gettime clock_settime clone3 creat create_module
		delete_module dup2 eventfd2 fanotify_init fchmod flock fremovexattr fsopen fstat fstatfs ftruncate getcwd getgroups
		getitimer getpriority getrlimit getrusage gettimeofday inotify_rm_watch io_setup io_uring_setup ioprio_get kill
		landlock_restrict_self link listen lremovexattr lstat memfd_create mkdir mlock mq_notify msgget munlock munmap nanosleep
		pidfd_open pipe2 pivot_root pkey_alloc process_mrelease removexattr rename rt_sigpending rt_sigsuspend sched_getparam
		sched_rr_get_interval sched_setparam set_robust_list setdomainname setgroups sethostname setns setpgid setregid setreuid
		setrlimit settimeofday shutdown sigaltstack stat statfs swapon symlink timer_gettime timerfd_create timerfd_gettime
		tkill truncate umount2 ustat utime utimes`,
	3: `accept bind bpf chown close_range connect dup3 execve faccessat fchmodat fchown fcntl finit_module flistxattr fsmount
		fspick futimesat get_robust_list getcpu getdents getdents64 getpeername getrandom getresgid getresuid getsockname
		init_module inotify_add_watch io_cancel io_submit ioctl ioperm ioprio_set landlock_create_ruleset lchown listxattr
		llistxattr lookup_dcookie lseek madvise membarrier mincore mkdirat mknod mlock2 modify_ldt mprotect mq_getsetattr msgctl
		msync nfsservctl open open_by_handle_at open_tree pidfd_getfd poll read readahead readlink readv recvmsg rt_sigqueueinfo
		sched_getaffinity sched_setaffinity sched_setattr sched_setscheduler seccomp security semget semop sendmsg set_mempolicy
		setitimer setpriority setresgid setresuid shmat shmctl shmget signalfd socket symlinkat sysfs syslog tgkill timer_create
		tuxcall unlinkat write writev`,
	4: `accept4 clock_nanosleep epoll_ctl epoll_ctl_old epoll_wait epoll_wait_old faccessat2 fadvise64 fallocate fgetxattr
		getxattr io_uring_register kexec_load landlock_add_rule lgetxattr migrate_pages mknodat mq_open msgsnd newfstatat openat
		openat2 pidfd_send_signal pkey_mprotect pread64 preadv prlimit64 ptrace pwrite64 pwritev quotactl quotactl_fd readlinkat
		reboot renameat request_key rseq rt_sigaction rt_sigprocmask rt_sigtimedwait rt_tgsigqueueinfo sched_getattr semctl
		semtimedop sendfile sendmmsg set_mempolicy_home_node signalfd4 socketpair sync_file_range tee timer_settime
		timerfd_settime utimensat vmsplice wait4`,
	5: `add_key afs_syscall clone execveat fanotify_mark fchownat fsconfig fsetxattr futex_waitv get_mempolicy getpmsg
		getsockopt io_getevents kcmp kexec_file_load keyctl linkat lsetxattr mount mount_setattr move_mount mq_timedreceive
		mq_timedsend mremap msgrcv name_to_handle_at perf_event_open ppoll prctl process_madvise putpmsg query_module recvmmsg
		remap_file_pages renameat2 select setsockopt setxattr statx vserver waitid`,
}
