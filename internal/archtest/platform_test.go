package archtest

import (
	"flag"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/oracle"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/internal/testprog/guest"
	"github.com/fpstack/fpstack/regs"
)

var (
	long   = flag.Bool("long", false, "run every case of each test, and more rounds")
	extras = flag.Bool("extras", false, "also test the kernels and runtimes that docs/architectures.md says how to get")
)

func TestMain(m *testing.M) { guest.Main(m) }

// A platform is where the suite's programs run, and how they are built.
type platform struct {
	arch      *regs.Arch
	compiler  string
	flags     string
	libraries []string // of the dynamic programs, the loader first
	loaderDir string
	musl      bool
	programs  map[string]string // that build for no other
}

var (
	amd64 = platform{arch: regs.AMD64, compiler: "gcc", loaderDir: "/lib64", programs: amd64Programs,
		libraries: []string{"/lib64/ld-linux-x86-64.so.2", "/lib/x86_64-linux-gnu/libc.so.6", "/lib/x86_64-linux-gnu/libgcc_s.so.1"}}
	i386  = platform{arch: regs.I386, compiler: "gcc", flags: "-m32"}
	arm64 = platform{arch: regs.ARM64, compiler: "aarch64-linux-gnu-gcc", flags: "-mbranch-protection=standard", loaderDir: "/lib", programs: arm64Programs,
		libraries: []string{"/usr/aarch64-linux-gnu/lib/ld-linux-aarch64.so.1", "/usr/aarch64-linux-gnu/lib/libc.so.6", "/usr/aarch64-linux-gnu/lib/libgcc_s.so.1"}}
	loong64 = platform{arch: regs.Loong64, compiler: testprog.Path("testdata/arch/loong64-cc"), musl: true}
)

// programs gives each program's source under testdata/, and then its flags; or its Go package.
var programs = map[string]string{
	"registers":  "arch/registers.c -O2",
	"scene":      "unwind/scene.c -O2",
	"scene-O0":   "unwind/scene.c -O0",
	"scene-bare": "unwind/scene.c -O2 " + oracle.NoTables,
	"work":       "unwind/steps/work.c -O2",
	"work-bare":  "unwind/steps/work.c -O2 -Wl,-z,now " + oracle.NoTables,
	"fragile":    "harm/fragile.c -O2",
	"ignoring":   "harm/ignoring.c -O2",
	"transfers":  "harm/transfers.c -O2 -fexceptions",
	"endless":    "harm/endless.c -O2",
	"brood":      "harm/brood.c -O2",
	"handling":   "harm/handling.c -O2",
	"counter":    "harm/counter.c -O2",
	"naive":      "harm/naive.c -O2",
	"hang":       "explain/hang.c -g -O2",
	"crash":      "explain/crash.c -g -O2",
	"subject":    "trace/subject.c -g -O2",
	"parked":     "golang/parked",
	"busy":       "golang/busy",
	"panics":     "trace/panics",
}

var amd64Programs = map[string]string{
	"nosys":     "arch/nosys.c -O2",
	"alternate": "arch/alternate.c -O2",
	"pingpong":  "arch/pingpong.c -O2",
	"headless":  "arch/headless.c -O2",
	"faults":    "arch/faults.c -O2",
	"shares":    "sampler/shares.c -O2",
}

var arm64Programs = map[string]string{
	"cancellable":       "arch/cancellable.c -O2",
	"cancellable-twice": "arch/cancellable.c -O2 -DTWICE",
}

// program builds one of the programs, or in a guest finds it.
func (p platform) program(t *testing.T, name string) string {
	t.Helper()
	if guest.Inside() {
		return "/programs/" + name
	}
	words := strings.Fields(programs[name] + p.programs[name])
	if filepath.Ext(words[0]) == "" {
		return buildGo(t, words[0], p.arch)
	}
	// This is where Debian puts sys/sdt.h and asm/, which serve i386 and the cross compilers too.
	const headers = "-idirafter /usr/include/x86_64-linux-gnu"
	return testprog.Compile(t, p.compiler, words[0], slices.Concat(words[1:], strings.Fields(p.flags+" -pthread "+headers))...)
}

func buildGo(t *testing.T, dir string, arch *regs.Arch) string {
	t.Helper()
	return testprog.Go(t, "./testdata/"+dir+"/main.go", "GOARCH="+arch.Name)
}

// files is what a guest needs: the C library, and the programs but for those that unused matches.
func (p platform) files(t *testing.T, unused string) guest.Files {
	files := guest.Files{}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(programs)), maps.Keys(p.programs)) {
		if skip, _ := regexp.MatchString("^("+unused+")$", name); !skip && (*long || !strings.HasSuffix(name, "-O0")) {
			files["/programs/"+name] = p.program(t, name)
		}
	}
	for i, library := range p.libraries {
		dir := "/lib"
		if i == 0 {
			dir = p.loaderDir
		}
		files[filepath.Join(dir, filepath.Base(library))] = library
	}
	return files
}
