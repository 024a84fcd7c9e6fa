package symbols

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// A stage is a directory with the program and its library in right/, and in
// wrong/ two decoys: files of the same layout whose local functions have other names.
type stage struct {
	t   *testing.T
	dir string
}

func newStage(t *testing.T, flags ...string) *stage {
	s := &stage{t, testprog.TempDir(t)}
	for _, kind := range []string{"right", "wrong"} {
		host := testprog.C(t, "symbols/host.c", append([]string{"-DNAME=" + kind + "_host"}, flags...)...)
		library := testprog.C(t, "symbols/library.c", append([]string{"-DNAME=" + kind + "_local", "-shared", "-fPIC"}, flags...)...)
		install(t, testprog.ReadFile(t, host), s.dir, kind, "host")
		install(t, testprog.ReadFile(t, library), s.dir, kind, "lib.so")
	}
	return s
}

// start runs a shell script in the stage as an ordinary user, under unshare with these options if there are any.
func (s *stage) start(unshare, script string) (pid int) {
	cmd := testprog.Command("/bin/sh", "-ec", script)
	if unshare != "" {
		options := append([]string{"--user", "--map-root-user"}, strings.Fields(unshare)...)
		if result := testprog.Run(s.t, testprog.Command(testprog.Need(s.t, "unshare"), append(options, "true")...)); result.Status != 0 {
			testprog.Missing(s.t, "no user namespaces: %s", result.Stderr)
		}
		cmd = testprog.Command("unshare", append(options, cmd.Args...)...)
	}
	cmd.Dir = s.dir
	p := testprog.Spawn(s.t, cmd)
	p.Expect("ready")
	if pid = p.PID; strings.Contains(unshare, "--fork") {
		children := testprog.ReadFile(s.t, fmt.Sprintf("/proc/%d/task/%d/children", pid, pid))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(children)))
	}
	testprog.Eventually(s.t, "the program blocks", func() bool { return testprog.State(pid, pid) == 'S' })
	return pid
}

// needOverlay is for a script that mounts an overlay, which an ordinary user may do from Linux 5.11.
func (s *stage) needOverlay() {
	cmd := testprog.Command(testprog.Need(s.t, "unshare"), "--user", "--map-root-user", "--mount", "mount", "-t", "overlay", "none", "-o", "lowerdir=right:wrong", "wrong")
	cmd.Dir = s.dir
	if result := testprog.Run(s.t, cmd); result.Status != 0 {
		testprog.Missing(s.t, "no overlay in a user namespace: %s", result.Stderr)
	}
}

// expect checks the stack above libc, which must reach its root, and that there is this warning or none.
func (s *stage) expect(p stack.Process, local, warning string) {
	s.t.Helper()
	thread := p.Threads[0]
	got := testprog.Functions(thread.Frames)
	if !strings.HasPrefix(got, "read "+local) || !strings.Contains(got, " enter right_host main ") || thread.End != "root" {
		s.t.Fatalf("the stack is %q, and ends at %q; warnings: %q", got, thread.End, p.Warnings)
	}
	if frame := thread.Frames[3]; frame.File != fixture("host.c") || frame.Line != lineOf(s.t, "host.c", "host") {
		s.t.Errorf("the host's frame is %+v", frame)
	}
	if frame := thread.Frames[1]; local == "right_local" && frame.Line != lineOf(s.t, "library.c", "local") {
		s.t.Errorf("the library's frame is %+v", frame)
	}
	if warning != "" {
		wantWarning(s.t, p.Warnings, warning)
	} else if len(p.Warnings) > 0 {
		s.t.Errorf("warnings: %q", p.Warnings)
	}
}

const (
	container = "--mount --pid --fork --mount-proc"
	// In these scripts the path of the program, seen from outside, leads to the decoys.
	overDecoys = "mount -t tmpfs none wrong; cp right/* wrong; "
	runHere    = "exec wrong/host $PWD/wrong/lib.so"
	newRoot    = `mkdir new; mount -t tmpfs none new; mkdir -p new/usr new$PWD/wrong; cp right/* new$PWD/wrong
		mount --rbind /usr new/usr; for d in /lib*; do ln -s usr$d new$d; done; `
	fromMemory = "its unwind tables and dynamic symbols come from memory"
)

func TestTheRightFile(t *testing.T) {
	testprog.Slow(t)
	remove := func(dir string) { _ = os.Remove(dir + "/host"); _ = os.Remove(dir + "/lib.so") }
	for _, c := range []struct {
		name, unshare, script string
		then                  func(s *stage, dir string) // changes the directory that the program was run from
		local, warning        string
	}{
		{name: "another mount and PID namespace", unshare: container, script: overDecoys + runHere, local: "right_local"},
		{name: "the same with the files deleted", unshare: container, script: overDecoys + runHere,
			then: func(_ *stage, dir string) { remove(dir) }, local: "lib.so+0x", warning: fromMemory},
		{name: "chroot", unshare: "--mount", script: newRoot + "exec /usr/sbin/chroot new $PWD/wrong/host $PWD/wrong/lib.so", local: "right_local"},
		{name: "pivot_root", unshare: container, local: "right_local",
			script: newRoot + "top=$PWD; cd new; mkdir old; /usr/sbin/pivot_root . old; exec $top/wrong/host $top/wrong/lib.so"},
		{name: "chroot after loading", unshare: "--user", script: "exec right/host $PWD/right/lib.so chroot wrong", local: "right_local"},
		{name: "overlayfs", unshare: container, local: "right_local",
			script: "mkdir up; mount -t tmpfs none up; cp right/host up; mount -t overlay none -o lowerdir=up:right wrong; " + runHere},
		{name: "replaced", script: "mkdir run; cp right/* run; exec run/host $PWD/run/lib.so",
			then: func(s *stage, _ string) {
				for _, name := range []string{"host", "lib.so"} {
					install(s.t, testprog.ReadFile(s.t, s.dir+"/wrong/"+name), s.dir, "run", name)
				}
			}, local: "lib.so+0x", warning: "was deleted or replaced"},
		{name: "hidden by a mount", unshare: container, script: "exec right/host $PWD/right/lib.so",
			then: func(s *stage, dir string) { s.enter(dir, "mount", "--bind", s.dir+"/wrong", s.dir+"/right") }, local: "right_local"},
		{name: "a FIFO in its place", unshare: container, script: overDecoys + runHere,
			then: func(s *stage, dir string) {
				remove(dir)
				s.enter(dir, "mkfifo", s.dir+"/wrong/lib.so")
			}, local: "lib.so+0x", warning: fromMemory},
		{name: "memfd", script: "exec right/host right/lib.so memfd", local: "memfd:library+0x", warning: "is a memfd"},
		{name: "spaces and newlines", script: "d='a b\nc (deleted)'; cp -r right \"$d\"; exec \"$d/host\" \"$PWD/$d/lib.so\"", local: "right_local"},
	} {
		for _, id := range []string{"sha1", "none"} {
			t.Run(c.name+", build ID "+id, func(t *testing.T) {
				s := newStage(t, "-Wl,--build-id="+id)
				if c.name == "overlayfs" {
					s.needOverlay()
				}
				pid := s.start(c.unshare, c.script)
				if c.then != nil {
					c.then(s, fmt.Sprintf("/proc/%d/root%s/wrong", pid, s.dir))
				}
				s.expect(testprog.Dump(t, pid), c.local, c.warning)
			})
		}
	}
}

// enter runs a command in the namespaces of the process under whose /proc directory dir is.
func (s *stage) enter(dir string, command ...string) {
	options := []string{"--target", strings.Split(dir, "/")[2], "--user", "--mount", "--preserve-credentials"}
	testprog.Must(s.t, testprog.Command(testprog.Need(s.t, "nsenter"), append(options, command...)...))
}

// A sidecar shares the PID namespace, and has mounts of its own, here with the decoys at the target's paths.
func TestFromASidecar(t *testing.T) {
	testprog.Slow(t)
	s := newStage(t)
	pid := s.start(container, overDecoys+runHere)
	script := fmt.Sprintf("umount -l %s/wrong; exec %s dump 1", s.dir, testprog.Binary(t))
	text := testprog.Must(t, testprog.Command(testprog.Need(t, "nsenter"), "--target", strconv.Itoa(pid),
		"--user", "--mount", "--pid", "--preserve-credentials", "unshare", "--mount", "sh", "-ec", script))
	if !strings.Contains(text, "right_local") || !strings.Contains(text, "right_host") || strings.Contains(text, "wrong_") {
		t.Error(text)
	}
}

func TestCopyOfADeletedLibrary(t *testing.T) {
	s := newStage(t)
	pid := s.start("", "mkdir run; cp right/lib.so run; exec right/host run/lib.so")
	must(t, os.Remove(s.dir+"/run/lib.so"))
	s.expect(testprog.Dump(t, pid, "--debug-dir", s.dir+"/wrong"), "lib.so+0x", "from another build")
	s.expect(testprog.Dump(t, pid, "--debug-dir", s.dir+"/right"), "right_local", fromMemory)
}

func TestLayouts(t *testing.T) {
	for _, flags := range []string{
		"-fuse-ld=lld -B" + filepath.Dir(realPath(t, testprog.Need(t, "ld.lld-19", "ld.lld"))),
		"-Wl,-z,noseparate-code -Wl,-z,max-page-size=0x200000",
		"-DFAR -Wl,--section-start=.far=0x800000",
	} {
		s := newStage(t, strings.Fields(flags)...)
		s.expect(testprog.Dump(t, s.start("", "exec right/host right/lib.so")), "right_local", "")
	}
}

func realPath(t *testing.T, path string) string {
	path, err := filepath.EvalSymlinks(path)
	must(t, err)
	return path
}

func TestDebugFileInTheTargetsRoot(t *testing.T) {
	s := newStage(t)
	program, debugFile := stripped(t, s.dir+"/right/lib.so")
	id := open(t, program, Options{}).BuildID()
	install(t, testprog.ReadFile(t, program), s.dir, "right/lib.so")
	testprog.NeedFile(t, "/usr/lib/debug", "libc6-dbg")
	link := fmt.Sprintf("/usr/lib/debug/.build-id/%s/%s.debug", id[:2], id[2:])
	setUp := fmt.Sprintf("mount -t tmpfs none /usr/lib/debug; mkdir -p %s; ln -s %s %s; ", filepath.Dir(link), debugFile, link)
	const run = "exec right/host right/lib.so"
	s.expect(testprog.Dump(t, s.start(container, setUp+run)), "right_local", "")

	// Now the link leads to nothing in the target's root, and to the debug file in ours.
	hide := "mount -t tmpfs none " + filepath.Dir(debugFile) + "; "
	s.expect(testprog.Dump(t, s.start(container, setUp+hide+run)), "lib.so+0x", "")
}

func TestFIFOAsDebugFile(t *testing.T) {
	program, _ := stripped(t, shapes(t, "gcc"))
	dir := t.TempDir()
	must(t, unix.Mkfifo(dir+"/shapes.debug", 0o644))
	if open(t, program, Options{DebugDirs: []string{dir}}).Hint() == "" {
		t.Error("the module has symbols")
	}
}

func TestLibrarySwappedWhileSampling(t *testing.T) {
	testprog.Slow(t)
	library := func(name string) string { return testprog.C(t, "symbols/swap.c", "-shared", "-fPIC", "-DNAME="+name) }
	first, second := library("spin_first"), library("spin_other")
	output := filepath.Join(testprog.TempDir(t), "out.folded")
	result := testprog.Fpstack(t, "record", "-F", 499, "-o", output, "--", testprog.C(t, "symbols/swap.c"), first, second, first, second)
	if at := strings.Fields(result.Stdout); result.Status != 0 || len(at) != 4 || at[0] != at[1] {
		t.Fatalf("the libraries should be loaded at one address: %+v", result)
	}
	counts := map[string]int{}
	for frames, count := range testprog.Folded(t, string(testprog.ReadFile(t, output))) {
		frames = regexp.MustCompile(`enter \([^;]*\)`).ReplaceAllString(frames, "enter") // each library has one, labelled with its file
		for _, turn := range []string{"first_turn;enter;spin_first", "first_turn;enter;spin_other", "second_turn;enter;spin_first", "second_turn;enter;spin_other"} {
			if strings.Contains(frames, turn) {
				counts[turn] += count
			}
		}
	}
	if len(counts) != 2 || counts["first_turn;enter;spin_first"] == 0 || counts["second_turn;enter;spin_other"] == 0 {
		t.Errorf("samples: %v", counts)
	}
}
