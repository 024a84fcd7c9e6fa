package golang

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// endlessTable has one function of 16 bytes, inlined into itself without end. All its tables are the run at values[1].
func endlessTable() []byte {
	seed := binary.LittleEndian.AppendUint32(nil, tableMagic)
	seed = append(seed, 0, 0, 1, 4)
	for _, word := range []uint32{1, 1, 0, 0, 0, 0, 40, 44, 0x100200, 0, 12, 16, 0, 0, 0, 0, 1, 1, 1, 3, 0, 0, 4 << 24, 1, 1, 1, 0, 0, 0, 0} {
		seed = binary.LittleEndian.AppendUint32(seed, word)
	}
	return seed
}

func FuzzTable(f *testing.F) {
	f.Add(endlessTable(), make([]byte, inlineEntrySize), uint64(3))
	f.Fuzz(func(t *testing.T, raw, data []byte, pc uint64) {
		for _, arch := range []*regs.Arch{regs.I386, regs.AMD64} {
			table, err := parseTable(arch, raw, data)
			if err != nil {
				continue
			}
			wrapperID(table)
			if function, ok := table.find(pc); ok {
				roleOf(function)
				function.frameSize(pc)
				if n := len(function.calls(pc)); n == 0 || n > maxInlined+2 {
					t.Errorf("%d calls", n)
				}
			}
		}
	})
}

// FuzzDescriptors damages the program's file, near the places that are read to learn its runtime's layout.
func FuzzDescriptors(f *testing.F) {
	sound := loaded(f, self(f))
	segments := map[uint64][]byte{} // copies that can be written to, by where they end
	file := func(addr uint64) []byte {
		data := sound.file(addr)
		end := addr + uint64(len(data))
		if len(segments[end]) < len(data) {
			segments[end] = bytes.Clone(data)
		}
		return segments[end][len(segments[end])-len(data):]
	}
	var read []uint64
	m := sound.goFile
	m.file = func(addr uint64) []byte { read = append(read, addr); return file(addr) }
	load := func(minor int) (l *layout) {
		if module, err := m.findModule(minor); err == nil {
			l, _ = module.readLayout()
		}
		return l
	}
	load(sound.minor)
	m.file = file
	f.Add([]byte{0, 0, 8, 0xff, 0, 9, 40, 0x7f}, byte(5))
	f.Fuzz(func(t *testing.T, script []byte, minor byte) {
		flip := func() {
			for s := script; len(s) >= 4; s = s[4:] {
				if data := file(read[int(binary.BigEndian.Uint16(s))%len(read)]); int(s[2]) < len(data) {
					data[s[2]] ^= s[3]
				}
			}
		}
		flip()
		defer flip()
		if l := load(oldestMinor + int(minor)%(newestMinor-oldestMinor+1)); l != nil && max(l.g.size, l.m.size) > 3*maxStructSize {
			t.Errorf("unbounded: %+v", l)
		}
	})
}

// FuzzRuntime takes a thread from anywhere in the runtime's code, over damaged memory, through all that a dump does.
func FuzzRuntime(f *testing.F) {
	target := self(f)
	var seal func()
	target.Memory, seal = langtest.Remember(target.Memory)
	sound := loaded(f, target)
	sound.Prepare(target.PID)
	system, _ := sound.memory.Word(sound.threads.of(target.PID) + sound.layout.m.system)
	sp, _ := sound.memory.Word(system + sound.layout.g.sp)
	// Finding the runtime's variables takes most of a dump's time, so the search starts where they are.
	reasons, goroutines, threads := sound.findWaitReasons(), sound.findGoroutineList(), sound.threads.head
	sound.module.data.lo = sound.module.data.hi - uint64(len(reasons))
	sound.module.data.hi, sound.module.bss = sound.module.data.lo+1024, span{goroutines, goroutines + 64}
	var switches []span
	for i := range sound.module.table.count {
		if p := sound.infoAt(sound.module.text.lo + sound.module.table.entry(i)); p != nil && p.role != ordinary {
			switches = append(switches, p.code)
		}
	}
	for i := range switches {
		f.Add(langtest.Edit(langtest.Edit(nil, byte(3*i), byte(i), 0xff), byte(i), 1, 0x8000), uint8(i), uint16(40), int8(0))
	}
	tables := unwind.NewCache()
	var held vmem.Snapshot
	held.Reset(1 << 20)
	held.Copy(target.Memory, sp-1024, 3072)
	sound.Capture(target.PID, &regs.Set{Arch: target.Arch}, &held)
	var whole snapshot.Process
	sound.Describe(&whole)
	if len(whole.Tasks) == 0 {
		f.Fatal("with no damage, there are no goroutines")
	}
	seal()
	f.Fuzz(func(t *testing.T, script []byte, function uint8, offset uint16, depth int8) {
		p := target
		p.Memory = &langtest.Damaged{ReaderAt: target.Memory, Edits: script}
		r := new(*sound) // FuzzDescriptors has the loading
		r.target, r.memory, r.threads, r.onThread = &p, remote.New(p.Memory, p.Arch), threadList{head: threads}, nil
		r.Prepare(p.PID)

		held.Reset(1 << 20)
		set, code := regs.Set{Arch: p.Arch}, switches[int(function)%len(switches)]
		set.Put(p.Arch.PC, code.lo+uint64(offset)%(code.hi-code.lo))
		set.Put(p.Arch.SP, sp+uint64(depth)*8)
		held.Copy(p.Memory, set.SP(), 1024)
		r.Capture(p.PID, &set, &held)

		var frames []lang.Frame
		walker := tables.NewWalker(p.Space, unwind.Options{}, r)
		walker.Start(&set, &held)
		for walker.Next() {
			frames = append(frames, lang.Frame{Frame: walker.Frame()})
		}
		r.Frames(&lang.Thread{TID: p.PID, Regs: &set, Stack: &held, Frames: frames})
		dump := snapshot.Process{Threads: []snapshot.Thread{{TID: p.PID, End: walker.End()}}}
		p.PID = 0 // as in a core, nothing is read again after a pause
		r.Describe(&dump)
		for _, g := range dump.Tasks {
			if g.End == "" || g.State == "" || g.Moved && len(g.Frames) > 0 {
				t.Errorf("%+v", g)
			}
		}
	})
}
