package symbols

import (
	"debug/elf"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func namesLibrary(t testing.TB, flags ...string) string {
	return testprog.C(t, "symbols/names.c", append([]string{"-shared", "-fPIC", "-Wl,--version-script=" + fixture("names.map")}, flags...)...)
}

func TestNoBorrowedNames(t *testing.T) {
	for _, options := range []Options{{}, {NoLines: true}} {
		m := open(t, namesLibrary(t), options)
		for raw, want := range map[string]string{"__internal_open": "public_open", "_version_two": "versioned", "quick": "quick", "no_size": "no_size"} {
			if got := nameOf(t, m, raw); got.Function != want {
				t.Errorf("%+v: %s is called %q", options, raw, got.Function)
			}
		}
		label, _ := m.Lookup("no_size")
		for _, calls := range m.Name([]uint64{label.Addr + 1, label.Addr + 8}) {
			if label.Addr == 0 || (len(calls) > 0 && calls[0].Function != "") {
				t.Errorf("%+v: code after %+v is called %v", options, label, calls)
			}
		}
	}
}

func TestInlinedCallHasThePublicName(t *testing.T) {
	m := open(t, namesLibrary(t), Options{})
	caller, _ := m.Lookup("close_twice")
	seen := map[string]bool{}
	for offset := range caller.Size {
		for _, call := range m.Name([]uint64{caller.Addr + offset})[0] {
			seen[call.Function] = true
		}
	}
	if !seen["public_close"] || !seen["__only_inlined"] || seen["__internal_close"] {
		t.Errorf("the calls are %v", seen)
	}
}

func TestLookup(t *testing.T) {
	for _, style := range []string{"gnu", "sysv"} {
		m := open(t, namesLibrary(t, "-Wl,--hash-style="+style), Options{})
		listed := map[string]Symbol{}
		for symbol := range m.Symbols() {
			listed[symbol.Name] = symbol
		}
		for name, kind := range map[string]SymbolKind{"versioned": Function, "quick": Function, "chosen": IFunc, "counter": Object, "per_thread": TLS} {
			symbol, ok := m.Lookup(name)
			_, exported := m.Exported(name)
			if !ok || symbol.Kind != kind || symbol != listed[name] || exported == (name == "quick" || name == "chosen") {
				t.Errorf("%s: %s is %+v, listed as %+v, exported %v", style, name, symbol, listed[name], exported)
			}
		}
		if symbol, ok := m.Lookup("puts"); ok {
			t.Errorf("an import is %+v", symbol)
		}
	}
}

// A table is scanned for a few addresses, and indexed for many.
func TestScanAndIndexAgree(t *testing.T) {
	file := libc(t)
	vaddrs := randomCode(t, file, 2000)
	indexed := open(t, file, Options{NoLines: true}).Name(vaddrs)
	for i, scanned := range open(t, file, Options{NoLines: true}).Name(vaddrs[:1000]) {
		if len(scanned) != len(indexed[i]) || (len(scanned) > 0 && scanned[0] != indexed[i][0]) {
			t.Fatalf("at %#x: %v and %v", vaddrs[i], scanned, indexed[i])
		}
	}
}

func TestStubsAgreeWithObjdump(t *testing.T) {
	files := []string{namesLibrary(t), namesLibrary(t, "-Wl,-z,ibtplt"), namesLibrary(t, "-fno-plt", "-Wl,-z,now"), libc(t)}
	stubs := 0
	for _, file := range files {
		m := open(t, file, Options{})
		listing := tool(t, "", "objdump", "-d", "-j.plt", "-j.plt.sec", "-j.plt.got", file)
		for _, match := range regexp.MustCompile(`(?m)^(\w+) <(.*@plt)>:`).FindAllStringSubmatch(listing, -1) {
			vaddr, _ := strconv.ParseUint(match[1], 16, 64)
			want := match[2]
			if resolver, ok := strings.CutPrefix(strings.TrimSuffix(want, "@plt"), "*ABS*+"); ok {
				at, _ := strconv.ParseUint(resolver, 0, 64)
				symbol, _ := m.SymbolAt(at)
				want = symbol.Name + "@plt"
			}
			for _, calls := range m.Name([]uint64{vaddr, vaddr + 7}) {
				if stubs++; len(calls) != 1 || calls[0].Function != want {
					t.Errorf("%s: %s is %v", file, match[0], calls)
				}
			}
		}
	}
	if stubs < 20 {
		t.Errorf("only %d stubs", stubs)
	}
}

// portableLibrary builds for an architecture, which flags may follow.
func portableLibrary(t testing.TB, target string) string {
	words := strings.Fields(target)
	return testprog.Compile(t, "clang-19", "symbols/portable.c",
		append(words[1:], "--target="+words[0]+"-linux-gnu", "-g", "-O2", "-shared", "-fPIC", "-nostdlib", "-fuse-ld=lld")...)
}

func TestEveryArchitecture(t *testing.T) {
	testprog.Slow(t)
	for _, target := range []string{"x86_64", "i386", "aarch64", "aarch64 -mbranch-protection=standard", "loongarch64"} {
		file := portableLibrary(t, target)
		agree(t, file)
		f, err := elf.Open(file)
		must(t, err)
		plt := f.Section(".plt")
		must(t, f.Close())
		named := open(t, file, Options{}).Name([]uint64{plt.Addr, plt.Addr + plt.Size - 32, plt.Addr + plt.Size - 16, plt.Addr + plt.Size - 4})
		for i, want := range []string{"", "first@plt", "second@plt", "second@plt"} {
			if got := append(named[i], Call{})[0].Function; got != want {
				t.Errorf("%s: the stubs are %v", target, named)
			}
		}
	}
}

func TestDemangle(t *testing.T) {
	for _, c := range [][3]string{
		{"main", "main", "main"},
		{"parse.constprop.0.isra.0.cold", "parse.constprop.0.isra.0.cold", "parse"},
		{"main.init.0", "main.init.0", "main.init.0"},
		{"_Znot a name", "_Znot a name", "_Znot a name"},
		{"_ZN6shapes6medianEPNS_4PairIlEEi.cold", "shapes::median(shapes::Pair<long>*, int) [clone .cold]", "shapes::median"},
		{"_ZNK6shapes4PairIlEltERKS1_", "shapes::Pair<long>::operator<(shapes::Pair<long> const&) const", "shapes::Pair::operator<"},
		{"_ZN1a4nameB5cxx11Ev", "a::name[abi:cxx11]()", "a::name"},
		{"_ZZ4mainENKUliE_clEi", "main::{lambda(int)#1}::operator()(int) const", "main::{lambda#1}::operator()"},
		{"_ZN3std2rt10lang_start17h0123456789abcdefE.llvm.123", "std::rt::lang_start", "std::rt::lang_start"},
		{"_ZN3std3sys28__rust_begin_short_backtrace17h0123456789abcdefE", "std::sys::__rust_begin_short_backtrace", "std::sys::__rust_begin_short_backtrace"},
		{"_ZN2_a17handle_everythingEv", "_a::handle_everything()", "_a::handle_everything"},
		{"_ZN55_$LT$words..Input$LT$T$GT$$u20$as$u20$words..Source$GT$5words17h0123456789abcdefE",
			"<words::Input<T> as words::Source>::words", "words::Input::words"},
		{"_ZN6target13gr$uf6$$udf$e17h0123456789abcdefE", "target::größe", "target::größe"},
		{"_ZN1a15_$u65e5$$u672c$17h0123456789abcdefE", "a::日本", "a::日本"},
		{"_ZN35_$LT$a..$uc9$t$u20$as$u20$a..uf$GT$1f17h0123456789abcdefE", "<a::Ét as a::uf>::f", "a::Ét::f"},
		{"_RINvNtCs1234_4core3mem4swaplECs5678_5words", "core::mem::swap::<i32>", "core::mem::swap"},
	} {
		if full, short := Demangle(c[0]); full != c[1] || short != c[2] {
			t.Errorf("%s is %q, and %q", c[0], full, short)
		}
	}
}

// GCC's DWARF spells out the names of what is local to a file.
func TestShorten(t *testing.T) {
	for name, want := range map[string]string{
		"shapes::sort<Pair<long>, median(int)::<lambda(const Pair<long>&)> >": "shapes::sort",
		"a::operator<< <char>":                      "a::operator<<",
		"a::Box<int>::operator->":                   "a::Box::operator->",
		"<&T as core::fmt::Debug>::fmt":             "core::fmt::Debug::fmt",
		"<alloc::vec::Vec<fn() -> u8>>::push":       "alloc::vec::Vec::push",
		"core::slice::<impl [T]>::iter":             "core::slice::{impl}::iter",
		"<[(a::B, u8)]>::sort_by_key::<u8>":         "[_]::sort_by_key",
		"<u8 as <[_]>::to_vec_in::Convert>::to_vec": "[_]::to_vec_in::Convert::to_vec",
		"a::f()::$_0::operator()":                   "a::f::$_0::operator()",
		"<>":                                        "",
		"unclosed<int":                              "unclosed<int",
	} {
		if got := shorten(name); got != want {
			t.Errorf("%s is %s", name, got)
		}
	}
}

func BenchmarkNameOneStack(b *testing.B) {
	file := libc(b)
	vaddrs := randomCode(b, file, 8)
	for name, options := range map[string]Options{"lines": {}, "no lines": {NoLines: true}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				cache := NewCache(options)
				m, err := cache.Open(file, "")
				must(b, err)
				m.Name(vaddrs)
				must(b, cache.Close())
			}
		})
	}
}
