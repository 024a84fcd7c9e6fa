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

func FuzzModule(f *testing.F) {
	dir, mini := copyOf(f, namesLibrary(f))
	tool(f, dir, "xz", "--keep", mini)
	tool(f, dir, "objcopy", "--strip-all", "--add-section", ".gnu_debugdata="+mini+".xz", mini)
	for _, file := range []string{shapes(f, "gcc"), namesLibrary(f, "-gz"), namesLibrary(f, "-Wl,--hash-style=sysv"), mini} {
		f.Add(readFile(f, file))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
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
			m, vaddrs := cache.newModule(file, file.BuildID(), place{&root{}, "/nonexistent/file"}), codeOf(whole)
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
	for _, build := range [][]string{{"dwp", "gcc", "-gdwarf-4"}, {"llvm-dwp", "clang", "-gdwarf-5"}} {
		file := splitShapes(f, build[1], build[2])
		pack := filepath.Join(f.TempDir(), "pack")
		tool(f, filepath.Dir(file), build[0], "-o", pack, "main.dwo", "shapes.dwo")
		f.Add(readFile(f, file), readFile(f, pack))
		f.Add(readFile(f, file), readFile(f, filepath.Dir(file)+"/shapes.dwo"))
	}
	dir, file := copyOf(f, shapes(f, "gcc"))
	tool(f, dir, "dwz", "-m", "shared", file, install(f, readFile(f, file), dir, "twin"))
	f.Add(readFile(f, file), readFile(f, dir+"/shared"))
	f.Add(readFile(f, shapes(f, "clang")), []byte{})
	f.Fuzz(func(t *testing.T, program, companion []byte) {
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
