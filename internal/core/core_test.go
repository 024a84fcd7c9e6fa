package core

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

func open(t testing.TB, path string) *File {
	t.Helper()
	f, err := Open(path, Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func write(t testing.TB, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "core")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// smallCore is the kernel's core of a program with no library.
func smallCore(t testing.TB) string {
	t.Helper()
	return coretest.Crash(t, testprog.C(t, "core/bare.c", "-nostdlib", "-static"))
}

func TestHoldsWhatTheLiveProcessHad(t *testing.T) {
	testprog.Slow(t)
	for _, name := range []string{"kernel", "gcore", "kernel -m32", "gcore -m32", "gcore -fuse-ld=gold", "kernel -no-pie"} {
		t.Run(name, func(t *testing.T) {
			words := strings.Fields(name)
			exe := testprog.C(t, "core/crash.c", words[1:]...)
			p := coretest.Spawn(t, exe)
			printed := func(label string) uint64 {
				value, _ := strconv.ParseUint(p.Expect(label), 0, 64)
				return value
			}
			ledger, constant, local, pipe := printed("ledger"), printed("constant"), printed("local"), printed("pipe")
			p.AwaitBlocked(3)
			live := procfs.ParseMaps(testprog.ReadFile(t, "/proc/"+strconv.Itoa(p.PID)+"/maps"))
			var f *File
			wantSignal := 0
			if words[0] == "gcore" {
				f = open(t, coretest.Gcore(t, p))
			} else {
				p.Send("")
				f, wantSignal = open(t, coretest.Await(t, p)), int(syscall.SIGSEGV)
			}
			if f.PID != p.PID || f.Name != "crash" || f.Exe != exe || f.Signal != wantSignal || len(f.Threads) != 3 || f.Warnings != nil {
				t.Fatalf("pid %d, name %q, exe %q, signal %d, %d threads, warnings %q", f.PID, f.Name, f.Exe, f.Signal, len(f.Threads), f.Warnings)
			}
			if diff := cmp.Diff(named(live), named(f.Map)); diff != "" {
				t.Errorf("mappings (-live +core):\n%s", diff)
			}
			blocked := map[string]uint64{}
			for i := range f.Threads {
				number, args := f.Syscall(&f.Threads[i], f)
				if i > 0 || wantSignal != 0 && number != syscalls.None {
					blocked[syscalls.Name(f.Arch, number)] = args[0]
				}
			}
			if diff := cmp.Diff(map[string]uint64{"futex": ledger, "read": pipe}, blocked); diff != "" {
				t.Errorf("calls and their first arguments:\n%s", diff)
			}
			// gdb does not record i386's thread pointer.
			if pointer, _ := f.Threads[0].Regs.Get(regs.ThreadPointer); pointer-local > 64 && name != "gcore -m32" {
				t.Errorf("the thread pointer is %#x, and a thread-local at %#x", pointer, local)
			}
			if len(f.Threads[0].Vectors) < 512 {
				t.Errorf("%d bytes of vector registers", len(f.Threads[0].Vectors))
			}
			filler := f.Memory(func(uint64) []byte { return []byte("a constant") })
			text := make([]byte, 10)
			if _, err := filler.ReadAt(text, int64(constant)); err != nil || string(text) != "a constant" {
				t.Errorf("a constant reads as %q, %v", text, err)
			}
			if f.constant.Find(ledger) != nil {
				t.Error("writable data would be read from the file")
			}
		})
	}
}

// named keeps the mappings, and the facts about them, that a core can tell.
func named(all vmem.Map) (kept vmem.Map) {
	for _, m := range all {
		if strings.HasPrefix(m.Path, "/") || m.Path == "[stack]" || m.Path == "[vdso]" {
			m.Dev, m.Inode = 0, 0
			kept = append(kept, m)
		}
	}
	return kept
}

func TestCompressed(t *testing.T) {
	path := smallCore(t)
	want := testprog.ReadFile(t, path)
	for _, tool := range []string{"zstd", "gzip"} {
		t.Run(tool, func(t *testing.T) {
			packed := []byte(testprog.Must(t, exec.Command(testprog.Need(t, tool), "-c", path)))
			whole, cut, scratch := write(t, packed), write(t, packed[:len(packed)-12]), t.TempDir()
			t.Setenv("TMPDIR", scratch)
			if f := open(t, whole); !bytes.Equal(f.data, want) || f.Warnings != nil {
				t.Errorf("%d bytes for %d; warnings %q", len(f.data), len(want), f.Warnings)
			}
			if left, _ := os.ReadDir(scratch); len(left) > 0 {
				t.Errorf("others can find %v while the core is open", left)
			}
			if f := open(t, cut); !bytes.HasPrefix(want, f.data) || !strings.Contains(strings.Join(f.Warnings, "\n"), "cut short") {
				t.Errorf("cut short: %d bytes; warnings %q", len(f.data), f.Warnings)
			}
			in, err := load(whole, blockSize)
			if err != nil || len(in.data) != blockSize || in.stopped == nil || in.release() != nil {
				t.Errorf("past the limit: %v", err)
			}
		})
	}
}

func TestUnpackingLeavesRoomOnTheDisk(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	data := slices.Concat([]byte("\x7fELF"), make([]byte, 10*blockSize-4), bytes.Repeat([]byte{1}, 10*blockSize))
	if size, stopped := copySparse(file, bytes.NewReader(data), maxInflated, 3*blockSize); size != 12*blockSize || stopped == nil {
		t.Errorf("stopped after %d blocks (%v); zeros should take no room", size/blockSize, stopped)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	whole := testprog.ReadFile(t, smallCore(t))
	riscv := slices.Clone(whole)
	riscv[18] = 243
	for want, data := range map[string][]byte{
		"empty":                    nil,
		"not a core file":          []byte("some text"),
		"a program or library":     testprog.ReadFile(t, "/bin/sh"),
		"inside its ELF header":    whole[:40],
		"inside its program":       whole[:100],
		"were in the lost part":    whole[:le.Uint64(whole[72:])+20],
		"unsupported architecture": riscv,
		"apport-unpack":            []byte("ProblemType: Crash\nArchitecture: amd64\nCoreDump: base64\n H4sICAAAAAAC/0NvcmVEdW1wAA==\n"),
		"xz -dc":                   []byte("\xfd7zXZ\x00"),
	} {
		if _, err := Open(write(t, data), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// The kernel writes PN_XNUM when there are 65535 segments or more. Their number is in a
// section header at the very end, which a truncated core has lost.
func TestExtendedSegmentCount(t *testing.T) {
	data := testprog.ReadFile(t, smallCore(t))
	want, count := open(t, write(t, data)).Map, le.Uint16(data[56:])
	le.PutUint16(data[56:], 0xffff)
	le.PutUint64(data[40:], uint64(len(data)))
	section := make([]byte, 64)
	le.PutUint16(section[44:], count)
	for _, tail := range [][]byte{section, nil} {
		if diff := cmp.Diff(want, open(t, write(t, slices.Concat(data, tail))).Map); diff != "" {
			t.Error(diff)
		}
	}
}

// Each segment of notes could be the whole file, which would take its size squared to read.
func TestOverlappingNotesAreRefused(t *testing.T) {
	const count, headerSize, programSize = 64, 64, 56
	data := testprog.ReadFile(t, smallCore(t))
	notes := data[headerSize:][:programSize]
	le.PutUint64(data[32:], uint64(len(data)))
	le.PutUint16(data[56:], count)
	le.PutUint64(notes[32:], uint64(len(data)))
	if _, err := parse(append(data, bytes.Repeat(notes, count)...), Options{}); err == nil || !strings.Contains(err.Error(), "overlap") {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	whole := testprog.ReadFile(f, smallCore(f))
	f.Add(whole[:4096])
	f.Add(bytes.Replace(whole[:4096], []byte("ELIF"), []byte("none"), 1)) // with no NT_FILE
	exe := testprog.C(f, "core/bare.c", "-nostdlib", "-static")
	f.Fuzz(func(t *testing.T, data []byte) {
		core, err := parse(data, Options{Exe: exe, Sysroot: "/nonexistent"})
		if err != nil {
			return
		}
		for i, m := range core.Map {
			if m.Start >= m.End || i > 0 && core.Map[i-1].End > m.Start {
				t.Fatalf("mapping %d is out of order: %+v", i, m)
			}
			if n, err := core.ReadAt(make([]byte, 16), int64(m.Start)); (n < 16) != (err != nil) {
				t.Fatalf("read %d bytes, with error %v", n, err)
			}
		}
		for i := range core.Threads {
			core.Syscall(&core.Threads[i], core)
		}
	})
}

// throughPipe returns a path from which a file's content can be read once.
func throughPipe(t *testing.T, path string) string {
	pipe, data := filepath.Join(t.TempDir(), "pipe"), testprog.ReadFile(t, path)
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	go func() { _ = os.WriteFile(pipe, data, 0) }() // its reader notices a failure
	return pipe
}

func TestFileNewerThanTheCoreNeedsABuildID(t *testing.T) {
	for style, rejected := range map[string]bool{"none": true, "sha1": false} {
		exe := filepath.Join(testprog.TempDir(t), "bare")
		built := testprog.C(t, "core/bare.c", "-nostdlib", "-static", "-Wl,--build-id="+style)
		testprog.Must(t, exec.Command("cp", built, exe))
		path := coretest.Crash(t, exe)
		isUsed := func(f *File) bool {
			return slices.ContainsFunc(f.Map, func(m vmem.Mapping) bool { return m.Path == exe })
		}
		if !isUsed(open(t, path)) {
			t.Errorf("build ID %s: the program is not used", style)
		}
		if f := open(t, throughPipe(t, path)); isUsed(f) == rejected || rejected != strings.Contains(strings.Join(f.Warnings, ""), "through a pipe") {
			t.Errorf("build ID %s, piped: warnings %q", style, f.Warnings)
		}
		if err := os.Chtimes(exe, time.Time{}, time.Now().Add(time.Hour)); err != nil {
			t.Fatal(err)
		}
		if f := open(t, path); isUsed(f) == rejected || rejected != strings.Contains(strings.Join(f.Warnings, ""), "newer than the core") {
			t.Errorf("build ID %s, once modified: warnings %q", style, f.Warnings)
		}
		f, err := Open(path, Options{Exe: exe})
		if err != nil || !isUsed(f) || f.Close() != nil {
			t.Errorf("build ID %s: the program that the user names is not used (%v)", style, err)
		}
	}
}
