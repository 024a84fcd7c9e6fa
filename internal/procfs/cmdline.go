package procfs

import "golang.org/x/sys/unix"

// ReadCommandLine returns the first 4 KiB of a process's arguments, each ended by a zero byte.
func ReadCommandLine(pid int) string {
	fd, err := unix.Open(Path(pid)+"/cmdline", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var text [4096]byte
	n, _ := unix.Read(fd, text[:])
	return string(text[:max(n, 0)])
}
