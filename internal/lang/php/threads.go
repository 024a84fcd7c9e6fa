package php

import (
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/remote"
)

// A thread's block in a thread-safe build starts with a tsrm_tls_entry.
const (
	entryStorage = 0
	entryPthread = 16
	entryNext    = 24

	maxThreads = 1 << 14
	// maxBuckets is more than TSRM's table has: one as a rule, or one for each thread that a server expects.
	maxBuckets = 1 << 10
)

// globals is where a thread's executor_globals and sapi_globals are.
type globals struct {
	executor, sapi uint64
	// In a thread-safe build, tidAddr has the thread's TID for as long as these are that thread's.
	tidAddr uint64
	tid     int
}

// A threadList finds the globals of threads.
type threadList struct {
	*runtime
	threadSafe bool

	only    globals // of a build that is not thread-safe
	table   uint64  // the address of tsrm_tls_table
	byTID   map[int]globals
	localID lang.Cache[int, int]
	readAt  time.Time
}

// of returns a thread's globals as they were last listed. It is safe while a thread is held.
func (l *threadList) of(tid int) (globals, bool) {
	if !l.threadSafe {
		return l.only, l.only.executor != 0
	}
	g, ok := l.byTID[l.localID[tid]]
	return g, ok
}

// meet readies of for a thread.
func (l *threadList) meet(tid int) {
	if !l.threadSafe {
		if l.only.executor == 0 {
			l.only = globals{executor: l.address("executor_globals"), sapi: l.address("sapi_globals")}
		}
		return
	}
	if _, met := l.localID[tid]; !met {
		l.localID.Put(tid, l.process.LocalID(tid))
		if _, ok := l.of(tid); !ok {
			l.refresh(20)
		}
	}
}

// refresh reads the list again, unless that would take more than one part in share of our time.
func (l *threadList) refresh(share int) {
	const perThread, negligible = 3 * time.Microsecond, 100 * time.Microsecond
	cost := time.Duration(len(l.byTID)) * perThread
	if !l.threadSafe || cost > negligible && time.Since(l.readAt) < time.Duration(share)*cost {
		return
	}
	l.readAt, l.byTID = time.Now(), map[int]globals{}
	id, _ := l.now.Uint32(l.address("executor_globals_id"))
	executor, _ := l.now.Word(l.address("executor_globals_offset"))
	sapi, _ := l.now.Word(l.address("sapi_globals_offset"))
	if id == 0 {
		return // PHP is still starting
	}
	// A block has an array of pointers to its own parts.
	isEntry := func(addr uint64) bool {
		part, _ := l.now.Follow(addr, entryStorage, 8*uint64(id-1))
		return part != 0 && part == addr+executor
	}
	if l.table == 0 {
		l.table = l.findTable(isEntry)
	}
	buckets, _ := l.now.Word(l.table)
	offset, seen := interp.TIDOffset(l.process.Arch, l.process.Space.Map()), 0
	for _, entry := range l.buckets(buckets, isEntry) {
		for ; seen < maxThreads && isEntry(entry); seen++ {
			pthread, _ := l.now.Word(entry + entryPthread)
			if tid, _ := l.now.Uint32(pthread + offset); int32(tid) > 0 {
				l.byTID[int(tid)] = globals{entry + executor, entry + sapi, pthread + offset, int(tid)}
			}
			entry, _ = l.now.Word(entry + entryNext)
		}
	}
}

// buckets returns the first entries of the lists in a table, whose size is not known.
func (l *threadList) buckets(table uint64, isEntry func(uint64) bool) (found []uint64) {
	words := remote.Struct{Data: l.now.Prefix(table, 8*maxBuckets), Arch: l.process.Arch}
	for at := uint64(0); at+8 <= uint64(len(words.Data)); at += 8 {
		switch entry := words.Word(at); {
		case entry == 0:
		case isEntry(entry):
			found = append(found, entry)
		default:
			return found
		}
	}
	return found
}

// findTable searches the interpreter's variables for the one that points to a table of entries.
func (l *threadList) findTable(isEntry func(uint64) bool) uint64 {
	const maxCandidates, lowest, highest = 1 << 14, 1 << 16, 1 << 56
	if symbol, ok := l.image.Lookup("tsrm_tls_table"); ok {
		return symbol.Addr + l.image.Bias
	}
	start, end := interp.Variables(l.process.Space, l.image)
	words := remote.Struct{Data: l.now.Prefix(start, end-start), Arch: l.process.Arch}
	tried := 0
	for at := uint64(0); at+8 <= uint64(len(words.Data)) && tried < maxCandidates; at += 8 {
		table := words.Word(at)
		if table < lowest || table >= highest || table%16 != 0 || table >= l.image.Start && table < l.image.End {
			continue
		}
		tried++
		if len(l.buckets(table, isEntry)) > 0 {
			return start + at
		}
	}
	return 0
}
