package tracee

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stub"
)

// ExecAgain is for a process that is stopped at its exec. Before its first instruction, it executes the
// same program with the same arguments. If it has been detached by then, it gets the privilege that
// the kernel has just denied it. If that exec fails, the program starts as it is.
func ExecAgain(pid int) error {
	var r Registers
	if err := r.Read(pid); err != nil {
		return err
	}
	word := uint64(r.Arch.WordSize)
	argv := r.SP() + word
	envp := argv + (Memory(pid).integer(r.SP(), r.Arch.WordSize)+1)*word
	path := r.executedPath()
	start := r.frame()
	start.Result = 0
	if err := r.inject(new(Stub), start, func(b *stub.Builder) {
		name := path
		if name == 0 {
			name = b.String("/proc/self/exe")
		}
		b.Steps = append(b.Steps, newStep(r.Arch, "execve", 0, name, argv, envp))
	}); err != nil {
		return err
	}
	return r.Write()
}

// executedPath returns the address of the path that was given to exec, if that leads to the program
// and not to a script or a closed descriptor. Using it again keeps the process's name.
func (r *Registers) executedPath() uint64 {
	const execFileName = 31 // AT_EXECFN
	dir, size := procfs.Path(r.tid), r.Arch.WordSize
	auxv, _ := os.ReadFile(dir + "/auxv")
	for ; len(auxv) >= 2*size; auxv = auxv[2*size:] {
		if r.Arch.Word(auxv) != execFileName {
			continue
		}
		addr := r.Arch.Word(auxv[size:])
		text, _ := Memory(r.tid).read(addr, unix.PathMax) // it is at the end of the stack
		path, from := unix.ByteSliceToString(text), "/cwd/"
		if strings.HasPrefix(path, "/") {
			from = "/root"
		}
		named, _ := os.Stat(dir + from + path)
		if program, _ := os.Stat(dir + "/exe"); os.SameFile(named, program) {
			return addr
		}
	}
	return 0
}
