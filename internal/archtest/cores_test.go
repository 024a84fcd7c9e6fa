package archtest

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/oracle"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
)

// crashAtEachInstruction puts an illegal instruction at each place of a function in turn, runs
// that copy under qemu-loongarch64, and checks the core against the program as it was built.
// It returns the number of places that the program came to.
func crashAtEachInstruction(t *testing.T, program, function string, check func(offset int, thread stack.Thread), flags ...any) (reached int) {
	t.Helper()
	qemu := testprog.Need(t, "qemu-loongarch64")
	image, err := os.ReadFile(program)
	if err != nil {
		t.Fatal(err)
	}
	start, size := functionInFile(t, program, function)
	for offset := 0; offset < size; offset += 4 {
		broken, path := slices.Clone(image), filepath.Join(testprog.TempDir(t), "steps")
		binary.LittleEndian.PutUint32(broken[start+offset:], 0)
		if err := os.WriteFile(path, broken, 0o755); err != nil {
			t.Fatal(err)
		}
		// Go's own signal handlers crash under this emulator.
		p := coretest.Spawn(t, "sh", "-c", `GODEBUG=asyncpreemptoff=1 exec "$0" "$1" 2>/dev/null`, qemu, path)
		if testprog.Wait(p.Cmd) == 0 {
			continue
		}
		dump := testprog.Dump(t, append(flags, coretest.Await(t, p), "--no-lines", "--exe", program)...)
		// A goroutine that has been preempted goes on in any thread.
		check(offset, dump.Threads[slices.IndexFunc(dump.Threads, func(t stack.Thread) bool { return t.TID == dump.Crash.TID })])
		reached++
		_ = os.RemoveAll(p.Cmd.Dir)
	}
	return reached
}

func TestLoong64CoresOfC(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	const tables = " -fasynchronous-unwind-tables"
	for _, flags := range []string{
		"-O2" + tables, "-O2 -fno-omit-frame-pointer " + oracle.NoTables, "-O2 -fno-omit-frame-pointer" + tables, "-O0" + tables,
	}[:rounds(2, 4)] {
		reached := crashAtEachInstruction(t, loong64Steps(t, flags), "middle", func(offset int, thread stack.Thread) {
			expect(t, fmt.Sprintf("%s +%d: %s", flags, offset, told(thread)), ": middle outer _start: root$")
		})
		if reached < 20 {
			t.Errorf("%s: only %d cores", flags, reached)
		}
	}
}

func TestLoong64CoresByFramePointer(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	whole := 0
	program := loong64Steps(t, "-O0 "+oracle.NoTables)
	crashAtEachInstruction(t, program, "leaf", func(offset int, thread stack.Thread) {
		// Outside the function's body, the frame pointer is its caller's.
		expect(t, fmt.Sprintf("+%d %s", offset, told(thread)), " leaf (middle )?outer _start: root$")
		whole += strings.Count(told(thread), "middle")
	}, "--unwind", "fp")
	if whole == 0 {
		t.Error("no stack is whole")
	}
}

func loong64Steps(t *testing.T, flags string) string {
	const target = " --target=loongarch64-linux-gnu -mno-lsx -nostdlib -static -fuse-ld=lld -Wl,--build-id"
	return testprog.Compile(t, "clang-19", "arch/steps.c", strings.Fields(flags+target)...)
}

func TestLoong64CoresOfGo(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	reached := crashAtEachInstruction(t, buildGo(t, "arch/steps", regs.Loong64), "main.middle", func(offset int, thread stack.Thread) {
		expect(t, fmt.Sprintf("+%d %s", offset, told(thread)), `^\+\d+ main.middle main.outer main.main( runtime.main runtime.goexit)?: root$`)
	})
	if reached < 10 {
		t.Errorf("only %d cores", reached)
	}
}

// The program has no C library, since with such pages this emulator leaves a library's bss out of its core.
func TestARM64CoreWith64KPages(t *testing.T) {
	t.Parallel()
	program := testprog.Compile(t, arm64.compiler, "core/bare.c", "-O0", "-nostdlib", "-static", arm64.flags)
	core := coretest.Crash(t, testprog.Need(t, "qemu-aarch64"), "-p", "65536", "-cpu", "max,pauth-impdef=on", program)
	expect(t, told(testprog.Dump(t, core).Threads[0]), "^store fail _start: ")
}

// With the function's own symbol gone, the nearest is the $x that marks the start of code.
func TestMappingSymbolsAreNotNames(t *testing.T) {
	t.Parallel()
	program := filepath.Join(testprog.TempDir(t), "bare")
	built := testprog.Compile(t, arm64.compiler, "core/bare.c", "-O0", "-nostdlib", "-static", arm64.flags)
	testprog.Must(t, exec.Command(testprog.Need(t, "aarch64-linux-gnu-objcopy"), "--strip-symbol=store", built, program))
	functionInFile(t, program, "$x")
	core := coretest.Crash(t, testprog.Need(t, "qemu-aarch64"), "-cpu", "max,pauth-impdef=on", program)
	if frames := testprog.Dump(t, core).Threads[0].Frames; len(frames) != 3 || frames[0].Function != "" || frames[1].Function != "fail" {
		t.Errorf("%+v", frames)
	}
}

func TestAnotherArchitectureIsRefusedClearly(t *testing.T) {
	t.Parallel()
	program := testprog.Compile(t, "clang-19", "core/bare.c", "--target=armv7-linux-gnueabi", "-nostdlib", "-static", "-fuse-ld=lld")
	core := coretest.Crash(t, testprog.Need(t, "qemu-arm"), program)
	for _, args := range [][]any{{"dump", core}, {"trace", "--list", program}} {
		result := testprog.Fpstack(t, args...)
		if expect(t, result.Stderr, "unsupported architecture EM_ARM .*only x86-64, i386, arm64 and loong64"); result.Status != 1 {
			t.Errorf("%v: status %d", args, result.Status)
		}
	}
}

// functionInFile returns where a function's code is.
func functionInFile(t *testing.T, path, name string) (offset, size int) {
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	all, _ := f.Symbols()
	i := slices.IndexFunc(all, func(s elf.Symbol) bool { return s.Name == name })
	if i < 0 {
		t.Fatalf("%s has no symbol %s", path, name)
	}
	s := all[i]
	section := f.Sections[s.Section]
	return int(section.Offset + s.Value - section.Addr), int(s.Size)
}
