package main

import (
	"cmp"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/testprog"
)

func TestErrorsAreOneLineWithTheRightStatus(t *testing.T) {
	const absent = 99999999 // so that a check that lets one through reaches no process
	dir := testprog.TempDir(t)
	plain := filepath.Join(dir, "plain")
	if err := os.WriteFile(plain, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args   []any
		status int
		want   string
	}{
		{[]any{absent}, 1, "no such process"},
		{[]any{"record", "-p", absent}, 1, "no such process"},
		{[]any{"dump"}, 2, "no target"},
		{[]any{"record"}, 2, "no target"},
		{[]any{"-p", "abc"}, 2, "not a PID"},
		{[]any{"-p", ""}, 2, "PID"},
		{[]any{0}, 2, "not a PID"},
		{[]any{"--bogus"}, 2, "unknown flag"},
		{[]any{"recrod"}, 2, "nearest command is record"},
		{[]any{"--no-lines", "dump", absent}, 2, "comes first"},
		{[]any{absent, "--format", "png"}, 2, "text, json"},
		{[]any{absent, "--stop", "sometimes"}, 2, "auto, never, always"},
		{[]any{absent, "--thread", "("}, 2, "--thread"},
		{[]any{absent, "--debug-dir", dir + "/none"}, 1, "no such file"},
		{[]any{"record", "-p", absent, "-F", 0}, 2, "-F"},
		{[]any{"record", "-p", absent, "-d", "soon"}, 2, "10s"},
		{[]any{"record", "-p", absent, "--", "true"}, 2, "not both"},
		{[]any{"record", "ls"}, 2, "record -- ls"},
		{[]any{"-c", "echo", "hello"}, 2, "-c 'echo hello'"},
		{[]any{"-c", ""}, 2, "empty"},
		{[]any{"-c", "echo 'open"}, 2, "unclosed"},
		{[]any{"-c", "ls | wc"}, 2, "no shell"},
		{[]any{"-c", "true", "--kill"}, 2, "--dump-after"},
		{[]any{"-c", "no-such-command"}, 127, "not found"},
		{[]any{"-c", plain}, 126, "not executable"},
		{[]any{"-c", dir}, 126, "directory"},
		{[]any{"-c", "echo ran", "-o", "/no/such/dir/out.txt"}, 125, "cannot write"},
		{[]any{"record", "-p", absent, "-o", dir + "/flame.png"}, 2, ".svg"},
		{[]any{"doctor", "-p", absent, 2}, 2, "one PID"},
		{[]any{"no-such-name"}, 2, "dump --name no-such-name"},
		{[]any{"maps", "nginx"}, 2, "maps --name nginx"},
		{[]any{"sleep", 1}, 2, "record -- sleep 1"},
		{[]any{"sh", "-c", "true"}, 2, "record -- sh ..."},
		{[]any{"top", "ls", "-l"}, 2, "top -- ls ..."},
		{[]any{"/bin/sh"}, 1, "record -- /bin/sh"},
		{[]any{dir + "/cpu.pb.gz"}, 1, "fpstack report"},
		{[]any{"trace", "malloc", absent}, 1, "no such process"},
		{[]any{"trace", "malloc", absent, "--stop", "never"}, 2, "unknown flag"},
		{[]any{"record", absent, "-F", "fast"}, 2, "use a number"},
		{[]any{"record", absent, "--no-attach"}, 2, "launched command"},
		{[]any{"record", absent, "--args"}, 2, "launched command"},
		{[]any{"-c", "true", "--by", "colour"}, 2, "callee"},
		{[]any{absent, "--sysroot", plain}, 1, "directory"},
		{[]any{"completion", "tcsh"}, 2, "bash, fish or zsh"},
		{[]any{"record", absent, "-o", dir + "/cpu.gz"}, 2, ".pb.gz"},
		{[]any{dir + "/cpu.prof"}, 1, "fpstack report"},
		{[]any{"-c", "A=b true"}, 127, "env A=b"},
		{[]any{"report", "-", "--base", "-"}, 2, "one profile"},
		{[]any{"trace", "malloc", absent, "--events", "--by", "line"}, 2, "--events"},
		{[]any{"-v"}, 2, "unknown"},
	} {
		got := testprog.Fpstack(t, c.args...)
		if got.Status != c.status || got.Stdout != "" || strings.Count(got.Stderr, "\n") != 1 || !strings.Contains(got.Stderr, c.want) {
			t.Errorf("%q: want status %d and one line with %q, got %+v", c.args, c.status, c.want, got)
		}
	}
}

func TestShortForms(t *testing.T) {
	p := testprog.Start(t, testprog.C(t, "awkward/awkward.c"), "many", "3")
	p.AwaitBlocked(3)
	dump := func(args ...any) testprog.Result {
		got := testprog.Fpstack(t, args...)
		got.Stdout = regexp.MustCompile(`Taken .*`).ReplaceAllString(got.Stdout, "")
		return got
	}
	want := dump("dump", p.PID, "--no-lines")
	if !strings.Contains(want.Stdout, "2 threads") || want.Stderr != "" {
		t.Errorf("%+v", want)
	}
	for _, args := range [][]any{{p.PID}, {"-p", p.PID}, {"-x", p.PID}, {p.PID, p.PID}, {fmt.Sprintf("%d,%[1]d", p.PID)}} {
		if got := dump(append(args, "--no-lines")...); got != want {
			t.Errorf("%v: %+v", args, got)
		}
	}
	// Two lines, as from "$(pgrep name)".
	if got := dump("-p", fmt.Sprintf("%d\n99999999", p.PID), "--no-lines"); got.Stdout != want.Stdout || got.Status != 1 {
		t.Errorf("beside a missing PID: %+v", got)
	}
}

func TestLaunchedCommandKeepsItsStreamsAndStatus(t *testing.T) {
	for script, status := range map[string]int{"exit 0": 0, "exit 42": 42, "kill -TERM $$": 143, "kill -KILL $$": 137} {
		for _, how := range []string{"--stop=auto", "--no-attach"} {
			cmd := testprog.FpstackCommand(t, how, "--no-lines", "-c", "sh -c 'cat; echo err >&2; "+script+"'")
			cmd.Stdin = strings.NewReader("in\n")
			if got := testprog.Run(t, cmd); got.Status != status || got.Stdout != "in\n" || !strings.HasPrefix(got.Stderr, "err\n") || !strings.Contains(got.Stderr, "sample") {
				t.Errorf("%s %s: %+v", how, script, got)
			}
		}
	}
}

func TestLaunchedCommandInheritsWhatWeDid(t *testing.T) {
	show := []string{"sh", "-c", "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -n; umask; env"}
	run := func(launcher ...string) string {
		setup := []string{"-c", `ulimit -Sn 100; exec 7</dev/null env --ignore-signal=PIPE,QUIT,USR1,HUP --block-signal=TERM,USR2,URG "$@"`, "sh"}
		return testprog.Run(t, testprog.Command("/bin/sh", append(append(setup, launcher...), show...)...)).Stdout
	}
	if got, want := run(testprog.Binary(t), "-o", "/dev/null", "--"), run(); got != want || !strings.Contains(want, "SigBlk") {
		t.Errorf("under fpstack:\n%s\nwithout:\n%s", got, want)
	}
}

func TestEveryHelpOpensWithExamples(t *testing.T) {
	for _, cmd := range append(newRoot().Commands(), newRoot()) {
		var args []any
		if cmd.HasParent() {
			args = append(args, cmd.Name())
		}
		if got := testprog.Fpstack(t, append(args, "--help")...); got.Status != 0 || !strings.HasPrefix(got.Stdout, "Examples:\n  fpstack ") {
			t.Errorf("%v: %+v", args, got)
		}
	}
	if got := testprog.Fpstack(t, "--version"); !regexp.MustCompile(`^fpstack version \S.* linux/\w+ go1`).MatchString(got.Stdout) {
		t.Errorf("%+v", got)
	}
}

func TestExamplesParse(t *testing.T) {
	for _, cmd := range append(newRoot().Commands(), newRoot()) {
		for example := range strings.Lines(cmd.Example) {
			words, err := launch.Split(regexp.MustCompile(`fpstack ((?:'[^']*'|[^#>)\n])*)`).FindStringSubmatch(example)[1])
			if err != nil {
				t.Fatal(example, err)
			}
			root := newRoot()
			if found, args, err := root.Find(expand(root, words)); err != nil || found == root || found.ParseFlags(args) != nil {
				t.Errorf("it names no command, or a wrong flag: %s", example)
			}
		}
	}
}

func TestVersionIsACommandToo(t *testing.T) {
	if got, want := testprog.Fpstack(t, "version"), testprog.Fpstack(t, "--version"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestFlagValuesAreCompleted(t *testing.T) {
	for _, c := range [][3]string{
		{"record", "--mode", "cpu wall :4"},
		{"4242", "--stop", "auto never always :4"},
		{"dump", "--format", "text json folded pprof html svg speedscope :4"},
		{"report", "--format", "text json folded pprof html svg speedscope :4"},
	} {
		if got := testprog.Fpstack(t, "__complete", c[0], c[1], ""); strings.Join(strings.Fields(got.Stdout), " ") != c[2] {
			t.Errorf("%s %s: %+v", c[0], c[1], got)
		}
	}
}

func TestPIDsAreCompleted(t *testing.T) {
	if got := testprog.Fpstack(t, "__complete", "top", "-p", ""); !strings.Contains("\n"+got.Stdout, fmt.Sprintf("\n%d\t", os.Getpid())) {
		t.Errorf("ours is not among them: %+v", got)
	}
}

// A flag that several commands have takes the same value in each, with the same default and short form.
func TestFlagsAgree(t *testing.T) {
	first := map[string]string{}
	for _, cmd := range newRoot().Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			shape := fmt.Sprint(flag.Name, " ", flag.Shorthand, " ", flag.Value.Type(), " ", flag.DefValue)
			if flag.Name == "frequency" && cmd.Name() == "watch" { // it is left on, so its default is lower
				shape = strings.TrimSuffix(shape, "5") + "99"
			}
			for _, key := range []string{"--" + flag.Name, "-" + flag.Shorthand} {
				if key == "--list" && cmd.Name() == "trace" { // it lists probes, as in bpftrace; elsewhere source lines, as in pprof
					continue
				}
				first[key] = cmp.Or(first[key], shape)
				if key != "-" && first[key] != shape {
					t.Errorf("%s is %q in %s, and %q elsewhere", key, shape, cmd.Name(), first[key])
				}
			}
		})
	}
}

func TestEveryFlagIsInTheManual(t *testing.T) {
	pages, _ := filepath.Glob(testprog.Path("docs/*.md"))
	var manual []byte
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		manual = append(manual, text...)
	}
	for _, cmd := range newRoot().Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden && !regexp.MustCompile("--"+flag.Name+`[^\w-]`).Match(manual) {
				t.Errorf("%s --%s", cmd.Name(), flag.Name)
			}
		})
	}
}

func TestColorFollowsTheTerminalAndNoColor(t *testing.T) {
	for _, c := range []struct {
		flag, noColor, term string
		terminal, want      bool
	}{
		{"auto", "", "xterm", true, true},
		{"auto", "", "xterm", false, false},
		{"auto", "1", "xterm", true, false},
		{"auto", "", "dumb", true, false},
		{"always", "1", "dumb", false, true},
		{"never", "", "xterm", true, false},
	} {
		t.Setenv("NO_COLOR", c.noColor)
		t.Setenv("TERM", c.term)
		var f outputFlags
		f.register(pflag.NewFlagSet("", pflag.ContinueOnError), plainFormats)
		if err := f.color.Set(c.flag); err != nil || f.colored(c.terminal) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestBinaryIsStatic(t *testing.T) {
	file, err := elf.Open(testprog.StaticBinary(t))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if file.Section(".interp") != nil {
		t.Error("it needs a dynamic loader")
	}
}
