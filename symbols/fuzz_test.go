package symbols

import (
	"bytes"
	"debug/dwarf"
	"iter"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fpstack/fpstack/internal/debuginfo"
	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/testprog"
)

// codeOf returns addresses all over a file's code.
func codeOf(f *elfview.File) []uint64 {
	vaddrs := []uint64{0, f.Entry, ^uint64(0)}
	for _, name := range []string{".text", ".plt"} {
		if s := f.Section(name); s != nil {
			for i := range uint64(32) {
				vaddrs = append(vaddrs, s.Addr+s.Size/32*i)
			}
		}
	}
	return vaddrs
}

// patched returns a copy of a file in which each five bytes of a script make a change:
// three say where, among the bytes that are not padding, and two are written there.
// The fuzzer is far quicker with such scripts than with whole files.
func patched(file, script []byte) []byte {
	file = bytes.Clone(file)
	for ; len(script) >= 5 && len(file) > 0; script = script[5:] {
		at := (int(script[0])<<16 | int(script[1])<<8 | int(script[2])) % len(file)
		if rest := file[at:]; bytes.HasPrefix(rest, make([]byte, 32)) {
			at += len(rest) - len(bytes.TrimLeft(rest, "\x00"))
		}
		copy(file[at:], script[3:5])
	}
	return file
}

// addScripts seeds a fuzzer with each of some files, sound and damaged.
func addScripts(f *testing.F, files int) {
	for which := range uint8(files) {
		f.Add(which, []byte{})
		f.Add(which, []byte("\x00\x00\x3c\x09\x00\x00\x31\x00\xff\xff\x00\x38\x40\x80\x01"))
	}
}

func FuzzModule(f *testing.F) {
	dir, mini := copyOf(f, namesLibrary(f))
	tool(f, dir, "xz", "--keep", mini)
	tool(f, dir, "objcopy", "--strip-all", "--add-section", ".gnu_debugdata="+mini+".xz", mini)
	var sound [][]byte
	for _, file := range []string{
		shapes(f, "gcc"), namesLibrary(f, "-gz"), namesLibrary(f, "-Wl,--hash-style=sysv"), mini,
		portableLibrary(f, "i386"), portableLibrary(f, "aarch64"), portableLibrary(f, "loongarch64"),
	} {
		sound = append(sound, testprog.ReadFile(f, file))
	}
	addScripts(f, len(sound))
	f.Fuzz(func(t *testing.T, which uint8, script []byte) {
		data := patched(sound[int(which)%len(sound)], script)
		whole, err := elfview.Parse(data)
		if err != nil {
			return
		}
		defer whole.Close()
		files := []*elfview.File{whole}
		if loaded, err := elfview.FromMemory(bytes.NewReader(data), 0); err == nil {
			files = append(files, loaded)
		}
		for _, file := range files {
			cache := NewCache(Options{})
			m, vaddrs := cache.newModule(file, file.BuildID(), location{&root{}, "/nonexistent/file"}), codeOf(whole)
			if named := m.Name(vaddrs); len(named) != len(vaddrs) {
				t.Errorf("%d answers for %d addresses", len(named), len(vaddrs))
			}
			_ = slices.Collect(m.Symbols())
			m.Lookup("versioned")
			m.Section(".eh_frame_hdr")
			must(t, cache.Close())
		}
	})
}

// FuzzDWARF takes a program, and a file that stands for its .dwo, its .dwp and what dwz shares.
func FuzzDWARF(f *testing.F) {
	var sound [][2][]byte
	add := func(program, companion []byte) { sound = append(sound, [2][]byte{program, companion}) }
	for _, build := range [][]string{{"dwp", "gcc", "-gdwarf-4"}, {"llvm-dwp", "clang", "-gdwarf-5"}} {
		file := splitShapes(f, build[1], build[2])
		pack := filepath.Join(f.TempDir(), "pack")
		tool(f, filepath.Dir(file), build[0], "-o", pack, "main.dwo", "shapes.dwo")
		add(testprog.ReadFile(f, file), testprog.ReadFile(f, pack))
		add(testprog.ReadFile(f, file), testprog.ReadFile(f, filepath.Dir(file)+"/shapes.dwo"))
	}
	dir, file := copyOf(f, shapes(f, "gcc"))
	tool(f, dir, "dwz", "-m", "shared", file, install(f, testprog.ReadFile(f, file), dir, "twin"))
	add(testprog.ReadFile(f, file), testprog.ReadFile(f, dir+"/shared"))
	add(testprog.ReadFile(f, shapes(f, "clang")), []byte{})
	addScripts(f, 2*len(sound))
	f.Fuzz(func(t *testing.T, which uint8, script []byte) {
		pair := sound[int(which/2)%len(sound)]
		pair[which%2] = patched(pair[which%2], script)
		program, companion := pair[0], pair[1]
		main, err := elfview.Parse(program)
		if err != nil {
			return
		}
		defer main.Close()
		other, err := elfview.Parse(companion)
		if err != nil {
			other = &elfview.File{}
		}
		defer other.Close()
		others := slices.Values([]*elfview.File{other})
		data := debuginfo.New(debuginfo.Source{
			File: main, Supplement: func() *elfview.File { return other }, Packages: others,
			Objects: func(string, string) iter.Seq[*elfview.File] { return others }, Warn: func(string) {},
		})
		for _, vaddr := range codeOf(main) {
			calls := data.CallsAt(vaddr)
			for i, call := range calls {
				if (i < len(calls)-1) != (call.Function.Tag == dwarf.TagInlinedSubroutine) {
					t.Errorf("call %d of %d is a %v", i, len(calls), call.Function.Tag)
				}
				call.Function.LinkageName()
				call.Function.SourceName()
				call.Function.Bodies()
				for child := range call.Function.Children() {
					_, _ = child.Own(dwarf.AttrLocation).Location(vaddr)
					child.Inherited(dwarf.AttrType).Entry().Own(dwarf.AttrSignature).Entry().Own(dwarf.AttrName).Text()
					child.Unit.Rows(vaddr, vaddr+16)
				}
			}
		}
	})
}

func FuzzDemangle(f *testing.F) {
	for _, seed := range []string{"_ZZ4mainENKUliE_clEi.cold", "_RINvNtCs1234_4core3mem4swaplECs5678_5words", "<a::B<C> as d::E>::operator<< <f>", "g.isra.0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		const limit = 2 << maxDemangledLog2
		if full, short := Demangle(raw); max(len(full), len(short), len(shorten(raw))) > 2*len(raw)+limit {
			t.Errorf("%q grows to %d and %d bytes", raw, len(full), len(short))
		}
	})
}
