package diagnose

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// FuzzProcFiles feeds the parsers of /proc, whose files hold names that the target chose.
func FuzzProcFiles(f *testing.F) {
	f.Add("1: FLOCK  ADVISORY  WRITE 812 08:01:1234 0 EOF\n1: -> FLOCK  ADVISORY  WRITE 813 08:01:1234 0 EOF\n")
	f.Add("0: 0100007F:18EB 00000000:0000 0A 00000000:00000000 00:00000000 00000000 0 0 4242 1\n")
	f.Add("0000000000000000: 00000002 00000000 00010000 0001 01 4242 /run/a b\n")
	f.Add("[<0>] nfs_wait_bit_killable+0x1d/0x80 [nfs]\n")
	f.Add("1000-2000 rw-p 00000000 00:00 0 [heap]\nRss: 4 kB\nSwap: 0 kB\nVmFlags: rd wr\n")
	f.Fuzz(func(_ *testing.T, text string) {
		parseLocks(text)
		parseSockets("tcp", text)
		parseSockets("unix", text)
		parseKernelStack(text)
		parseSmaps([]byte(text))
	})
}

// FuzzExplain diagnoses a core of two threads whose memory, calls and signal are anything at all.
func FuzzExplain(f *testing.F) {
	words := func(values ...uint32) []byte {
		data, _ := binary.Append(nil, binary.LittleEndian, values)
		return data
	}
	const futex, poll = 202, 7
	f.Add(words(2, 0, 11, 1, 0, 0, 0, 0), words(11, 0, 1, 0, 8, 0, 0, 0), futex, uint64(0), uint64(128), uint64(2), false)
	f.Add(words(3, 0, 3, 1, 0, 0, 10, 0), words(6, 0, 1<<32-6, 0, 10, 0, 0, 0), futex, uint64(8), uint64(137), uint64(3), true)
	f.Add(words(5, 1), []byte{}, poll, uint64(0), uint64(1<<31), uint64(0), false)
	modules := symbols.NewCache(symbols.Options{})
	f.Fuzz(func(t *testing.T, memory, siginfo []byte, number int, a, b, c uint64, narrow bool) {
		arch := regs.AMD64
		if narrow {
			arch = regs.I386
		}
		reader := bytes.NewReader(memory)
		space := modules.NewSpace(symbols.Target{Arch: arch, Memory: reader}, vmem.Map{{Start: 1 << 20, End: 2 << 20, Perm: vmem.Read | vmem.Write}})
		set := regs.Set{Arch: arch}
		set.Put(arch.SP, c)
		dump := &snapshot.Process{
			PID: 10, Space: space, Memory: reader,
			Signal: &snapshot.Signal{TID: 10, Info: siginfo, WordSize: arch.WordSize, Contexts: []uint64{b}},
		}
		for tid := range 2 {
			call := &syscalls.Call{Arch: arch, Number: number, Args: [6]uint64{a, b, c}}
			dump.Threads = append(dump.Threads, snapshot.Thread{TID: 10 + tid, Call: call, Regs: set})
		}
		Explain([]*snapshot.Process{dump})
		if dump.Crash == nil || len(dump.Findings) > 1 {
			t.Errorf("crash %v, findings %v", dump.Crash, dump.Findings)
		}
	})
}
