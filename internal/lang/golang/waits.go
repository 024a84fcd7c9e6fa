package golang

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/symbols"
)

// An object is a lock, a channel or the like that some goroutine waits on.
type object struct {
	kind   waitKind // of one of its waiters
	name   string   // of its global variable, or else its address
	detail string
	waits  [onSelect]*snapshot.Wait // shared by the goroutines that wait in one way
}

// addWaits says what each goroutine waits for.
func (l *lister) addWaits() {
	objects := map[uint64]*object{}
	for i := range l.found {
		f := &l.found[i]
		if strings.Contains(l.list[i].State, "nil chan") { // its argument was never saved
			f.objects = nil
		}
		for _, addr := range f.objects {
			if objects[addr] == nil {
				objects[addr] = &object{kind: f.trace.blocker.kind}
			}
		}
	}
	if len(objects) == 0 {
		return
	}
	addrs := slices.Sorted(maps.Keys(objects))
	l.nameGlobals(addrs, objects)
	l.addDetails(addrs, objects)
	var locks []int
	for i := range l.found {
		f := &l.found[i]
		switch kind := f.trace.blocker.kind; {
		case len(f.objects) == 0:
		case kind == onSelect:
			l.list[i].Wait = selectWait(f.objects, objects)
		case kind.isLock():
			l.list[i].Wait = objects[f.objects[0]].wait(kind, f.objects[0])
			l.list[i].Wait.Recheck = l.recheck(f.addr, f.g)
			locks = append(locks, i)
		default:
			o := objects[f.objects[0]]
			if o.waits[kind] == nil {
				o.waits[kind] = o.wait(kind, f.objects[0])
			}
			l.list[i].Wait = o.waits[kind]
		}
	}
	l.addHolders(locks)
}

// recheck need not read the lock: what a goroutine holds cannot change while it is parked.
func (r *Runtime) recheck(addr uint64, then g) func() bool {
	return func() bool {
		_, still := r.hasNotRun(addr, &then)
		return still
	}
}

func (o *object) wait(kind waitKind, addr uint64) *snapshot.Wait {
	w := &snapshot.Wait{Address: addr}
	switch kind {
	case onMutex:
		w.Kind, w.What = stack.WaitMutex, "mutex "+o.name
	case onWriters, onReaders, toRead:
		w.Kind, w.What = stack.WaitRWLock, "rwlock "+o.name
	case onWaitGroup:
		w.Kind, w.What = stack.WaitJoin, "waiting for WaitGroup "+o.name+o.detail
	case onCond:
		w.Kind, w.What = stack.WaitFutex, "waiting on condition variable "+o.name
	case toReceive:
		w.Kind, w.What = stack.WaitChannel, "chan receive on "+o.name+o.detail
	default:
		w.Kind, w.What = stack.WaitChannel, "chan send on "+o.name+o.detail
	}
	return w
}

func selectWait(channels []uint64, objects map[uint64]*object) *snapshot.Wait {
	var names []string
	for _, addr := range channels[:min(len(channels), maxSelected)] {
		names = append(names, objects[addr].name+objects[addr].detail)
	}
	// They come in order of address, which would tell alike goroutines apart.
	slices.SortStableFunc(names, func(a, b string) int {
		_, a, _ = strings.Cut(a, " ")
		_, b, _ = strings.Cut(b, " ")
		return cmp.Compare(a, b)
	})
	if len(channels) > maxSelected {
		names = append(names, "and more")
	}
	return &snapshot.Wait{Kind: stack.WaitChannel, What: "select on " + strings.Join(names, ", ")}
}

// nameGlobals names the objects that are in a global variable, or that one points to.
func (l *lister) nameGlobals(addrs []uint64, objects map[uint64]*object) {
	modules := []*module{l.module}
	for _, plugin := range l.plugins {
		if plugin.module != nil {
			modules = append(modules, plugin.module)
		}
	}
	for _, m := range modules {
		m.nameGlobals(addrs, objects)
	}
	for addr, o := range objects {
		if o.name == "" {
			o.name = stack.Hex(addr).String()
		}
	}
}

func (m *module) nameGlobals(addrs []uint64, objects map[uint64]*object) {
	if table, _ := m.image.Section(".symtab"); len(table) == 0 {
		return
	}
	var vaddrs []uint64 // each of an object, or of a pointer to one
	var named []*object
	for _, addr := range addrs {
		if m.image.Start <= addr && addr < m.image.End {
			vaddrs, named = append(vaddrs, addr-m.image.Bias), append(named, objects[addr])
		}
	}
	direct, size := len(vaddrs), m.arch.WordSize
	const maxSearched = 4 << 20 // the linker puts small variables first
	for _, s := range []span{m.data, m.bss} {
		data := m.section(span{s.lo, min(s.hi, s.lo+maxSearched)})
		for at := 0; at+size <= len(data); at += size {
			if addr := m.arch.Word(data[at:]); addrs[0] <= addr && addr <= addrs[len(addrs)-1] && objects[addr] != nil {
				vaddrs, named = append(vaddrs, s.lo+uint64(at)-m.image.Bias), append(named, objects[addr])
			}
		}
	}
	for i, symbol := range m.image.SymbolsAt(vaddrs) {
		o := named[i]
		// The compiler's own variables have two dots, and a pointer in a larger variable has no name of its own.
		if o.name != "" || symbol.Kind != symbols.Object || strings.Contains(symbol.Name, "..") || strings.HasPrefix(symbol.Name, "runtime.") ||
			i >= direct && symbol.Size != uint64(size) {
			continue
		}
		o.name = symbol.Name
		if offset := vaddrs[i] - symbol.Addr; offset != 0 {
			o.name += "+" + stack.Hex(offset).String()
		}
	}
}

// addDetails reads the type and fill of channels, and the counters of WaitGroups.
func (l *lister) addDetails(addrs []uint64, objects map[uint64]*object) {
	// An hchan has its count, capacity and buffer; eight bytes; from Go 1.23 a timer; and its element type.
	word := uint64(l.arch.WordSize)
	element := 3*word + 8
	if l.minor >= 23 {
		element += word
	}
	ranges := make([]remote.Range, len(addrs))
	for i, addr := range addrs {
		if kind := objects[addr].kind; kind.isChannel() {
			ranges[i] = remote.Range{Start: addr, End: addr + element + word}
		} else if kind == onWaitGroup {
			ranges[i] = remote.Range{Start: addr, End: addr + waitGroupSemaphore}
		}
	}
	types := map[uint64]string{}
	l.reader.Each(ranges, func(i int, raw []byte) {
		o, header := objects[addrs[i]], remote.Struct{Data: raw, Arch: l.arch}
		if raw == nil {
			return
		}
		if o.kind == onWaitGroup {
			o.detail = fmt.Sprintf(" (counter %d)", header.Uint32(waitGroupCounter))
			return
		}
		typ := header.Word(element)
		if m := l.moduleAt(typ); m != nil && types[typ] == "" {
			types[typ] = "chan " + (&typeReader{module: m}).typeName(typ)
		}
		o.detail = cmp.Or(types[typ], "chan") // package reflect makes types too
		if capacity := header.Word(word); capacity != 0 {
			o.detail += fmt.Sprintf(", %d of %d buffered", header.Word(0), capacity)
		}
		o.detail = " (" + o.detail + ")"
	})
}
