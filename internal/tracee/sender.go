package tracee

// Sender returns the PID that sent the signal which a stopped thread is about to receive, or 0 if the kernel did.
func Sender(tid int) int {
	var info Siginfo
	_ = info.Read(tid)
	return info.Sender()
}
