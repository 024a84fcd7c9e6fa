package diagnose

import (
	"encoding/binary"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A signal is the one that a process is dying of.
type signal struct {
	TID    int // the thread that took it
	Number unix.Signal

	known  bool // the fields below are
	code   int32
	addr   uint64
	sender int
	call   int // the system call that seccomp refused
}

// parseSignal decodes a siginfo_t. Its layout follows the word size of whoever it was
// written for: the tracer if it came by ptrace, the process if it came in a core.
func parseSignal(tid int, siginfo []byte, wordSize int) *signal {
	var raw [32]byte
	copy(raw[:], siginfo)
	le := binary.LittleEndian
	fields := raw[8+wordSize:] // after the number, errno and code, aligned
	s := &signal{
		TID: tid, Number: unix.Signal(le.Uint32(raw[:])), known: len(siginfo) >= len(raw), code: int32(le.Uint32(raw[8:])),
		addr: le.Uint64(fields), sender: int(le.Uint32(fields)), call: int(le.Uint32(fields[wordSize:])),
	}
	if wordSize == 4 {
		s.addr = uint64(le.Uint32(fields))
	}
	return s
}

// The values of si_code that change what is said.
const (
	byKill   = 0
	byQueue  = -1
	byTkill  = -6
	byKernel = 0x80

	segvUnmapped   = 1
	segvForbidden  = 2
	busMisaligned  = 1
	busNoSuchPage  = 2
	fpeIntegerZero = 1
)

func (s *signal) name() string {
	if name := unix.SignalName(s.Number); name != "" {
		return name
	}
	return "signal " + strconv.Itoa(int(s.Number))
}

func (s *signal) sent() bool {
	return s.known && (s.code == byKill || s.code == byQueue || s.code == byTkill)
}

// fault reports whether the thread's own instruction raised the signal, at an address that the kernel gives.
func (s *signal) fault() bool {
	if s.known && s.Number == unix.SIGTRAP && s.code == byKernel { // x86's int3
		return true
	}
	return s.known && s.code > 0 && s.code < byKernel && faultCodes(s.Number) != ""
}

// faultCodes lists a signal's own codes, from 1 up.
func faultCodes(number unix.Signal) string {
	switch number {
	case unix.SIGSEGV:
		return "MAPERR ACCERR BNDERR PKUERR ACCADI ADIDERR ADIPERR MTEAERR MTESERR CPERR"
	case unix.SIGBUS:
		return "ADRALN ADRERR OBJERR MCEERR_AR MCEERR_AO"
	case unix.SIGILL:
		return "ILLOPC ILLOPN ILLADR ILLTRP PRVOPC PRVREG COPROC BADSTK"
	case unix.SIGFPE:
		return "INTDIV INTOVF FLTDIV FLTOVF FLTUND FLTRES FLTINV FLTSUB"
	case unix.SIGTRAP:
		return "BRKPT TRACE BRANCH HWBKPT"
	case unix.SIGSYS:
		return "SECCOMP USER_DISPATCH"
	}
	return ""
}

func (s *signal) codeName() string {
	own := strings.Fields(faultCodes(s.Number))
	general := strings.Fields("USER QUEUE TIMER MESGQ ASYNCIO SIGIO TKILL") // from 0 down
	switch code := int(s.code); {
	case !s.known:
		return ""
	case code == byKernel:
		return "SI_KERNEL"
	case code > 0 && code <= len(own):
		return strings.TrimPrefix(s.name(), "SIG") + "_" + own[code-1]
	case code <= 0 && -code < len(general):
		return "SI_" + general[-code]
	}
	return "code " + strconv.Itoa(int(s.code))
}
