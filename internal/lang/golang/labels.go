package golang

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/remote"
)

const (
	maxLabels    = 64 // of one goroutine
	maxLabelText = 256
)

// addTimes says for how long goroutines have waited. A collection that finds one waiting gives
// it the time of the collection before, so this is only as fine as those. A core has no clock to compare it with.
func (l *lister) addTimes() {
	var now unix.Timespec
	if l.target.PID == 0 || unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) != nil {
		return
	}
	clock := time.Duration(now.Nano()) - procfs.ClockOffset("/proc/self") + procfs.ClockOffset(l.space.Target().Proc)
	for i := range l.found {
		if g := &l.found[i].g; g.since > 0 && (g.waits() || g.status == statusSyscall) {
			l.list[i].Waited = max(clock-time.Duration(g.since), 0)
		}
	}
}

// addLabels reads what pprof.Do and pprof.SetGoroutineLabels have set. A set of labels
// never changes, and lives for as long as a goroutine points to it.
func (l *lister) addLabels() {
	memory := remote.NewCache(l.target.Memory, l.arch)
	sets := map[uint64]map[string]string{}
	pointers := make([]remote.Range, len(l.found))
	for i := range l.found {
		f := &l.found[i]
		if f.g.labels == 0 {
			continue
		}
		if sets[f.g.labels] == nil {
			sets[f.g.labels] = l.readLabels(memory.Reader, f.g.labels)
		}
		at := f.addr + l.layout.g.labels
		pointers[i] = remote.Range{Start: at, End: at + uint64(l.arch.WordSize)}
	}
	l.reader.Each(pointers, func(i int, raw []byte) {
		if set := l.found[i].g.labels; raw != nil && l.arch.Word(raw) == set {
			l.list[i].Labels = sets[set]
		}
	})
}

func (r *Runtime) readLabels(memory remote.Reader, set uint64) map[string]string {
	labels, word := map[string]string{}, uint64(r.arch.WordSize)
	text := func(header uint64) (string, bool) {
		first, _ := memory.Word(header)
		length, ok := memory.Word(header + word)
		data, whole := memory.Bytes(first, min(length, maxLabelText+1))
		return printable.Cut(string(data), maxLabelText), ok && whole
	}
	add := func(keyAt, valueAt uint64) {
		key, ok := text(keyAt)
		if value, known := text(valueAt); ok && known && len(labels) < maxLabels {
			labels[key] = value
		}
	}
	first, _ := memory.Word(set)
	if r.minor < 24 {
		eachInMap(memory, first, add)
		return labels
	}
	count, _ := memory.Word(set + word)
	for i := range min(count, maxLabels) {
		add(first+4*word*i, first+4*word*i+2*word)
	}
	return labels
}

// eachInMap gives the addresses of the keys and values of a small map[string]string, as it was before Go 1.24.
func eachInMap(memory remote.Reader, hmap uint64, visit func(key, value uint64)) {
	const slots, inUse, sameSize, maxLog = 8, 5, 8, 4
	word := uint64(memory.Arch().WordSize)
	header, ok := memory.Struct(hmap, 3*word+8)
	if !ok {
		return
	}
	values := slots + slots*2*word
	size := values + slots*2*word + word
	flags, count := header.Uint(word, 1), uint64(1)<<min(header.Uint(word+1, 1), maxLog)
	oldCount := count / 2 // while it grows, some entries are still in its old buckets
	if flags&sameSize != 0 {
		oldCount = count
	}
	for _, table := range [][2]uint64{{header.Word(word + 8), count}, {header.Word(2*word + 8), oldCount}} {
		for i := uint64(0); table[0] != 0 && i < table[1]; i++ {
			for bucket, n := table[0]+i*size, 0; bucket != 0 && n < maxLabels/slots; n++ {
				for slot, hash := range memory.Prefix(bucket, slots) {
					if at := bucket + uint64(slot)*2*word; hash >= inUse {
						visit(at+slots, at+values)
					}
				}
				bucket, _ = memory.Word(bucket + size - word)
			}
		}
	}
}
