package endtoend_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/dump"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/symbols"
)

// crashed runs testdata/core/crash.c until its threads have blocked, and then lets it crash.
func crashed(t *testing.T, command ...string) string {
	t.Helper()
	p := coretest.Spawn(t, command...)
	p.Expect("ready")
	tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.PID)) // an emulator adds its own
	p.AwaitBlocked(len(tasks))
	p.Send("")
	return coretest.Await(t, p)
}

// put writes a file that fpstack can read, and returns its path.
func put(t testing.TB, path string, data []byte) string {
	t.Helper()
	_ = os.Remove(path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func warns(p stack.Process, words ...string) bool {
	return slices.ContainsFunc(p.Warnings, func(warning string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(warning, word) })
	})
}

func wantCrashScene(t *testing.T, p stack.Process) {
	t.Helper()
	if len(p.Threads) != 3 || p.Crash == nil || p.Crash.Signal != "SIGSEGV" || p.Crash.TID != p.PID {
		t.Fatalf("%d threads, crash %+v", len(p.Threads), p.Crash)
	}
	for i, want := range []string{"store fail main ", " locker ", " reader "} {
		if got := testprog.Functions(p.Threads[i].Frames); !strings.Contains(got, want) || p.Threads[i].End != stack.Root {
			t.Errorf("thread %d ends with %q: %s\nwarnings: %q", i, p.Threads[i].End, got, p.Warnings)
		}
	}
	if wait := p.Threads[1].Wait; wait == nil || wait.What != "mutex ledger" || wait.Owner != p.PID {
		t.Errorf("the second thread waits for %+v", wait)
	}
}

func TestCoreOfACrash(t *testing.T) {
	for arch, flags := range map[string][]string{"amd64": nil, "386": {"-m32"}, "amd64 static": {"-static"}} {
		t.Run(arch, func(t *testing.T) {
			exe := testprog.C(t, "core/crash.c", flags...)
			p := testprog.Dump(t, crashed(t, exe), "--regs")
			wantCrashScene(t, p)
			if p.Crash.Cause != "null pointer dereference" || p.Exe != exe || !strings.HasPrefix(arch, p.Arch) {
				t.Errorf("%s for %s: %+v", p.Exe, p.Arch, p.Crash)
			}
			if top := p.Threads[0]; top.Registers["rip"]+top.Registers["eip"] != top.Frames[0].PC {
				t.Errorf("at %v with registers %v", top.Frames[0].PC, top.Registers)
			}
		})
	}
}

// wantSameStacks compares a live process that is at rest with gcore's core of it.
func wantSameStacks(t *testing.T, p *testprog.Program) stack.Process {
	t.Helper()
	stacks := func(p stack.Process) map[int][]stack.Frame {
		all := map[int][]stack.Frame{}
		for _, thread := range p.Threads {
			all[thread.TID] = thread.Frames
		}
		return all
	}
	live := testprog.Dump(t, p.PID)
	core := testprog.Dump(t, coretest.Gcore(t, p))
	if diff := cmp.Diff(stacks(live), stacks(core)); diff != "" || core.Crash != nil {
		t.Errorf("crash %+v; stacks (-live +core):\n%s", core.Crash, diff)
	}
	return core
}

func TestGcoreIsLikeTheLiveProcess(t *testing.T) {
	p := testprog.Start(t, testprog.C(t, "core/crash.c"))
	p.AwaitBlocked(3)
	if core := wantSameStacks(t, p); core.Threads[1].Wait == nil || core.Threads[1].Wait.Owner != p.PID {
		t.Errorf("the second thread waits for %+v", core.Threads[1].Wait)
	}
}

func TestDeadlockInACore(t *testing.T) {
	p := coretest.Spawn(t, testprog.C(t, "explain/hang.c"), "bank")
	p.Expect("ready")
	var live stack.Process
	testprog.Eventually(t, "it deadlocks", func() bool {
		live = testprog.Dump(t, p.PID, "--no-lines")
		return len(live.Findings) == 1 && len(live.Findings[0].Behind) == 4
	})
	if err := p.Cmd.Process.Signal(syscall.SIGABRT); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(live.Findings, testprog.Dump(t, coretest.Await(t, p), "--no-lines").Findings); diff != "" {
		t.Errorf("findings (-live +core):\n%s", diff)
	}
}

func TestThreadLostFromACoreHasNotExited(t *testing.T) {
	core := crashed(t, testprog.C(t, "core/crash.c"))
	data := testprog.ReadFile(t, core)
	// The first note is the main thread's, which holds the mutex. Cut it short of its registers, and pad it with a note of no name.
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	note, le := data[file.Progs[0].Off:], binary.LittleEndian
	size := le.Uint32(note[4:])
	le.PutUint32(note[4:], 0)
	le.PutUint64(note[20:], uint64(size-12)<<32)
	p := testprog.Dump(t, put(t, core, data))
	if len(p.Threads) != 2 || len(p.Findings) != 0 || !warns(p, "left out") {
		t.Errorf("%d threads; findings %+v; warnings %q", len(p.Threads), p.Findings, p.Warnings)
	}
}

func TestThreadFilterKeepsTheCrashedThread(t *testing.T) {
	core := crashed(t, testprog.C(t, "core/crash.c"))
	last := testprog.Dump(t, core).Threads[2].TID
	if p := testprog.Dump(t, core, "--thread", last); len(p.Threads) != 2 || p.Threads[0].TID != p.Crash.TID || p.Threads[1].TID != last {
		t.Errorf("%+v", p.Threads)
	}
}

func TestCompressedCore(t *testing.T) {
	core := crashed(t, testprog.C(t, "core/crash.c"))
	for _, tool := range []string{"zstd", "gzip"} {
		packed := testprog.Must(t, exec.Command(testprog.Need(t, tool), "-1c", core))
		wantCrashScene(t, testprog.Dump(t, put(t, core+"."+tool, []byte(packed))))
	}
}

func TestTruncatedCoreGivesWhatItHolds(t *testing.T) {
	core := crashed(t, testprog.C(t, "core/crash.c"))
	whole, data := testprog.Dump(t, core, "--regs"), testprog.ReadFile(t, core)
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	// The main thread's stack is the last in the file.
	sp := uint64(whole.Threads[0].Registers["rsp"])
	last := file.Progs[slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return sp-p.Vaddr < p.Memsz })]
	cut := testprog.Dump(t, put(t, core, data[:last.Off]))
	if top := cut.Threads[0]; !warns(cut, "truncated") || testprog.Functions(top.Frames) != "store" || !strings.Contains(top.EndDetail, "cut off") {
		t.Errorf("%s, then %s %s; warnings %q", testprog.Functions(top.Frames), top.End, top.EndDetail, cut.Warnings)
	}
	if diff := cmp.Diff(whole.Threads[1].Frames, cut.Threads[1].Frames); diff != "" {
		t.Errorf("a stack that was not cut off:\n%s", diff)
	}
	for _, size := range []uint64{file.Progs[1].Off, last.Off / 2, last.Off + sp - last.Vaddr + 12} {
		for i, thread := range testprog.Dump(t, put(t, core, data[:size])).Threads {
			got, want := testprog.Functions(thread.Frames), testprog.Functions(whole.Threads[i].Frames)
			if got == "" || !strings.HasPrefix(want, got) || (thread.End == stack.Root) != (got == want) {
				t.Errorf("cut at %d: %s, then %s; the whole is %s", size, got, thread.End, want)
			}
		}
	}
}

func TestFileThatIsNotTheCoresGivesNoName(t *testing.T) {
	testprog.Slow(t)
	for _, id := range []string{"sha1", "none"} {
		t.Run("build ID "+id, func(t *testing.T) {
			right := testprog.C(t, "core/crash.c", "-Wl,--build-id="+id)
			other := testprog.C(t, "core/crash.c", "-Wl,--build-id="+id, "-Dstore=impostor", "-O1")
			exe := put(t, filepath.Join(testprog.TempDir(t), "app"), testprog.ReadFile(t, right))
			core := crashed(t, exe)
			put(t, exe, testprog.ReadFile(t, other))
			for culprit, args := range map[string][]any{exe: {core}, other: {core, "--exe", other}} {
				p := testprog.Dump(t, args...)
				if top := p.Threads[0].Frames[0]; top.Function != "" || top.Line != 0 || !warns(p, culprit, "is not the") {
					t.Errorf("%v: %+v; warnings %q", args, top, p.Warnings)
				}
			}
			wantCrashScene(t, testprog.Dump(t, core, "--exe", right))
		})
	}
}

// Truncation, or coredump_filter, can take the page that has a file's build ID.
func TestFileIsCheckedWithoutItsFirstPage(t *testing.T) {
	right := testprog.C(t, "core/crash.c")
	core := crashed(t, "sh", "-c", "echo 3 >/proc/self/coredump_filter && exec "+right)
	p := testprog.Dump(t, core)
	if wantCrashScene(t, p); !warns(p, right, "only by its layout") {
		t.Errorf("warnings %q", p.Warnings)
	}
	for _, flag := range []string{"-O1", "-falign-functions=4096"} {
		other := testprog.C(t, "core/crash.c", flag)
		if p := testprog.Dump(t, core, "--exe", other); p.Threads[0].Frames[0].Function != "" || !warns(p, other, "does not match") {
			t.Errorf("%s: %s; warnings %q", flag, testprog.Functions(p.Threads[0].Frames), p.Warnings)
		}
	}
}

func TestCoreFromAnotherMachine(t *testing.T) {
	dir, sysroot := testprog.TempDir(t), testprog.TempDir(t)
	libc := testprog.ReadFile(t, strings.TrimSpace(testprog.Must(t, exec.Command("cc", "-print-file-name=libc.so.6"))))
	files := map[string][]byte{dir + "/app": testprog.ReadFile(t, testprog.C(t, "core/crash.c")), dir + "/libc.so.6": libc}
	for path, data := range files {
		put(t, path, data)
		put(t, sysroot+path, data)
	}
	core := crashed(t, "env", "LD_LIBRARY_PATH="+dir, dir+"/app")
	right := testprog.Dump(t, core).Threads[1].Frames[0]
	put(t, dir+"/libc.so.6", testprog.ReadFile(t, "/bin/sh"))
	p := testprog.Dump(t, core)
	// An installed debug file may still give the name, by the build ID in the core.
	if top := p.Threads[1].Frames[0]; top.Function != "" && top.Function != right.Function || !warns(p, dir+"/libc.so.6", "--sysroot") {
		t.Errorf("with another library: %+v; warnings %q", top, p.Warnings)
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	wantCrashScene(t, testprog.Dump(t, core, "--sysroot", sysroot))
}

func TestCoreOfQemuUser(t *testing.T) {
	t.Run("arm64", func(t *testing.T) {
		const sysroot = "/usr/aarch64-linux-gnu"
		exe := testprog.Compile(t, "aarch64-linux-gnu-gcc", "core/crash.c", "-g", "-O2")
		core := crashed(t, testprog.Need(t, "qemu-aarch64"), "-L", sysroot, exe)
		wantCrashScene(t, testprog.Dump(t, core, "--sysroot", sysroot))
		other := testprog.Compile(t, "aarch64-linux-gnu-gcc", "core/crash.c", "-g", "-O0")
		if p := testprog.Dump(t, core, "--exe", other); p.Threads[0].Frames[0].Function != "" || !warns(p, other, "does not match") {
			t.Errorf("with another program: %s; warnings %q", testprog.Functions(p.Threads[0].Frames), p.Warnings)
		}
	})
	t.Run("loong64", func(t *testing.T) {
		exe := testprog.Compile(t, "clang-19", "core/bare.c",
			"--target=loongarch64-linux-gnu", "-mno-lsx", "-g", "-O0", "-funwind-tables", "-nostdlib", "-static", "-fuse-ld=lld")
		p := testprog.Dump(t, coretest.Crash(t, testprog.Need(t, "qemu-loongarch64"), exe))
		if got := testprog.Functions(p.Threads[0].Frames); got != "store fail _start" || p.Arch != "loong64" || p.Crash == nil {
			t.Errorf("%s on %s; crash %+v; warnings %q", got, p.Arch, p.Crash, p.Warnings)
		}
	})
}

func TestRuntimesInACore(t *testing.T) {
	testprog.Slow(t)
	for lang, scene := range map[string]struct {
		command func(*testing.T) []string
		want    string
	}{
		stack.Python: {func(t *testing.T) []string {
			return []string{testprog.Need(t, "/usr/bin/python3"), "-c", string(testprog.ReadFile(t, testprog.Path("testdata/core/abort.py")))}
		}, "inner outer <module>"},
		stack.JavaScript: {func(t *testing.T) []string {
			return []string{testprog.Need(t, "node"), "-e", string(testprog.ReadFile(t, testprog.Path("testdata/core/abort.js")))}
		}, "inner outer"},
		stack.Go: {func(t *testing.T) []string {
			return []string{testprog.Go(t, "./testdata/core/abort")}
		}, "main.inner main.outer main.main"},
	} {
		t.Run(lang, func(t *testing.T) {
			p := testprog.Dump(t, coretest.Crash(t, scene.command(t)...))
			var frames []stack.Frame
			for _, thread := range p.Threads {
				frames = append(frames, thread.Frames...)
			}
			for _, goroutine := range p.Goroutines {
				frames = append(frames, goroutine.Frames...)
			}
			got := testprog.Functions(slices.DeleteFunc(frames, func(f stack.Frame) bool { return f.Lang != lang }))
			if !strings.Contains(got, scene.want) || p.Crash == nil || p.Crash.Signal != "SIGABRT" {
				t.Errorf("frames %s; crash %+v; warnings %q", got, p.Crash, p.Warnings)
			}
			if lang == stack.Go && !strings.Contains(got, "main.parked") {
				t.Errorf("no parked goroutine among %s", got)
			}
		})
	}
}

// unlisted hides a core's list of mapped files, which the kernel leaves out when it is too long.
func unlisted(core []byte) []byte {
	return bytes.Replace(core, []byte("ELIFCORE"), []byte("noneCORE"), 1)
}

func TestCoreWithNoListOfFiles(t *testing.T) {
	core := crashed(t, testprog.C(t, "core/crash.c"))
	wantCrashScene(t, testprog.Dump(t, put(t, core, unlisted(testprog.ReadFile(t, core)))))
}

// FuzzDumpCore overwrites a part of a core, be it its headers, its notes, its link map or its stack.
func FuzzDumpCore(f *testing.F) {
	exe := testprog.C(f, "core/bare.c", "-nostartfiles")
	whole := testprog.ReadFile(f, coretest.Crash(f, exe))
	var used []int // most of a core is zeros that nothing reads
	for at := 0; at < len(whole)-8; at += 8 {
		if binary.LittleEndian.Uint64(whole[at:]) != 0 {
			used = append(used, at)
		}
	}
	for i := range 16 {
		f.Add(i%2 == 0, uint32(1)<<i, []byte{0xff, byte(i)})
	}
	// Writing a whole core would be most of each run, so two are changed in place.
	sound, dir := map[bool][]byte{true: whole, false: unlisted(slices.Clone(whole))}, f.TempDir()
	paths := map[bool]string{true: put(f, dir+"/listed", sound[true]), false: put(f, dir+"/unlisted", sound[false])}
	f.Fuzz(func(t *testing.T, listed bool, at uint32, patch []byte) {
		file, err := os.OpenFile(paths[listed], os.O_WRONLY, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		start := used[at%uint32(len(used))]
		size := min(len(patch), len(whole)-start)
		write := func(data []byte) {
			if _, err := file.WriteAt(data[:size], int64(start)); err != nil {
				t.Fatal(err)
			}
		}
		write(patch)
		defer write(sound[listed][start:])
		options := target.Options{Regs: true, Symbols: symbols.Options{NoLines: true}}
		if dump, err := dump.Core(paths[listed], options); err == nil && len(dump.Processes[0].Threads) == 0 {
			t.Error("neither a thread nor an error")
		}
	})
}
