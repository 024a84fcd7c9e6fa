package vars

import (
	"cmp"
	"encoding/json"
	"flag"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

var everyBuild = flag.Bool("every-build", false, "test with more compiler flags")

// compile builds a program of testdata/vars in a way such as "clang -O2".
func compile(t *testing.T, source, way string) string {
	t.Helper()
	words := strings.Fields(way)
	compiler := words[0]
	if strings.HasSuffix(source, ".cc") {
		compiler = map[string]string{"gcc": "g++", "clang": "clang++"}[compiler]
	}
	if strings.HasPrefix(compiler, "clang") {
		compiler += "-19"
	}
	return testprog.Compile(t, compiler, "vars/"+source, append([]string{"-g"}, words[1:]...)...)
}

// ways returns the usual ways to compile and, with -every-build, each of them with each of the further flags.
func ways(further ...string) (all []string) {
	for _, way := range []string{"gcc -O0", "gcc -O2", "clang -O0", "clang -O2"} {
		all = append(all, way)
		for i := 0; *everyBuild && i < len(further); i++ {
			all = append(all, way+" "+further[i])
		}
	}
	return all
}

// upToMain returns the frames of the first thread, without the C library's below main.
func upToMain(t *testing.T, p stack.Process) []stack.Frame {
	t.Helper()
	frames := p.Threads[0].Frames
	last := slices.IndexFunc(frames, func(f stack.Frame) bool { return f.Function == "main" })
	if last < 0 {
		t.Fatalf("no main in %s; warnings %q", testprog.Functions(frames), p.Warnings)
	}
	return frames[:last+1]
}

func variables(f stack.Frame) []stack.Variable { return slices.Concat(f.Args, f.Locals) }

var reason = regexp.MustCompile(`<[a-z]+ [a-z: ]*>`)

// unlikeGDB is what fpstack may say of some variables when gdb says otherwise.
var unlikeGDB = map[string]*regexp.Regexp{
	"changed":  regexp.MustCompile(`^optimised out$`),                  // gdb works out the tail call
	"left":     regexp.MustCompile(`^optimised out$`),                  // with clang, gdb has the first call's 5, not the last's 1
	"by_value": regexp.MustCompile(`^{x = 7, y = <optimised out.*>}$`), // gdb has 0 for a piece that is not there
	"half":     regexp.MustCompile(`^{x = 8, y = <optimised out.*>}$`), // likewise
	"nothing":  regexp.MustCompile(`^0x0$`),                            // to gdb, nullptr is an integer
	"argc":     regexp.MustCompile(`^1$`),                              // gdb is not given libc's debug file
	"argv":     regexp.MustCompile(`^0x(7f|ff)`),
}

func TestAgreesWithGDB(t *testing.T) {
	testprog.Slow(t)
	const missing = "<?>"
	further := []string{"-m32", "-gdwarf-4", "-Og", "-O3", "-flto", "-fno-omit-frame-pointer"}
	for source, all := range map[string][]string{"kinds.c": ways(further...), "classes.cc": ways(further[1:]...)} {
		for _, way := range all {
			t.Run(source+" "+way, func(t *testing.T) {
				exe := compile(t, source, way)
				core := coretest.Crash(t, exe)
				script := "python exec(" + quoted(t, "testdata/vars/ask_gdb.py") + ")"
				_, answer, _ := strings.Cut(coretest.GDB(t, exe, core, "-ex", script), "\nvariables ")
				var theirs []map[string]string
				ours := upToMain(t, testprog.Dump(t, core, "--args", "--locals"))
				if err := json.Unmarshal([]byte(answer), &theirs); err != nil || len(theirs) != len(ours) {
					t.Fatalf("we have %s; gdb has %d frames (%v)", testprog.Functions(ours), len(theirs), err)
				}
				agreed := 0
				for i, frame := range ours {
					for _, v := range variables(frame) {
						got, want := reason.ReplaceAllString(v.Value, missing), theirs[i][v.Name]
						delete(theirs[i], v.Name)
						switch {
						case got == want && got != "":
							agreed++
						case got == "" && (want == missing || want == "{...}" || want == "" || v.Missing == errUndeclared.Error()):
						case v.Missing == errNotSaved.Error(): // gdb shows what a callee left in the register
						case unlikeGDB[v.Name] != nil && unlikeGDB[v.Name].MatchString(v.Value+v.Missing):
						default:
							t.Errorf("%s of %s is %s%s; gdb has %s", v.Name, frame.Label(), v.Value, v.Missing, want)
						}
					}
					for name, want := range theirs[i] {
						if want != missing {
							t.Errorf("%s has no %s; gdb has %s", frame.Label(), name, want)
						}
					}
				}
				t.Logf("%d values agree", agreed)
				if agreed < 5 {
					t.Error("that is too few")
				}
			})
		}
	}
}

// quoted returns a file of the repository as a string literal, since the user that runs gdb may not reach it.
func quoted(t *testing.T, path string) string {
	t.Helper()
	return strconv.Quote(string(testprog.ReadFile(t, testprog.Path(path))))
}

var address = regexp.MustCompile(`0x[0-9a-f]{6,}`)

// The source says what these are, whatever gdb makes of them.
var known = map[string]string{
	"leaf count":          "int = 21",
	"leaf ratio":          "double = 2.5",
	"leaf part":           "float = 0.1",
	"leaf text":           `const char * = ADDRESS "say \"hi\"\n\x1b[31m"`,
	"inlined doubled":     "int = 14",
	"pieces by_value":     "point = {x = 7, y = 8}",
	"aggregates shape":    `shape = {corner = {x = 3, y = -4}, label = ADDRESS "square", colour = GREEN, either = {i = 1069547520, f = 1.5}}`,
	"aggregates deep":     `deep = {shape = {corner = {...}, label = ADDRESS "square", colour = GREEN, either = {...}}}`,
	"aggregates flags":    "flags = {low = 5, negative = -3, on = true, wide = 549755813888}",
	"aggregates grid":     "int [2][3] = {{1, 2, 3}, {4, 5, 6}}",
	"aggregates many":     "short int [40] = {0, 1, 4, 9, 16, 25, 36, 49, 64, 81, 100, 121, 144, 169, 196, 225, ...}",
	"aggregates endless":  `char [300] = "` + strings.Repeat("x", maxString) + `"...`,
	"aggregates varying":  "int [] = {10, 11, 12}",
	"aggregates later":    "int = not yet declared",
	"scalars tiny":        "int8_t = -1",
	"scalars letter":      "char = 65 'A'",
	"scalars colour":      "colour = BLUE",
	"scalars calls":       "int = 42",
	"scalars precise":     "long double = 1.25",
	"scalars wild":        "const char * = 0x10 <unreadable memory>",
	"scalars function":    "int (*)() = ADDRESS <aggregates>",
	"scalars sibling":     "",
	"forgets from_caller": "int = 1234",
	"jumped_to changed":   "int = 501",
	"leaves passed":       "int = 77",
	"bounces left":        "int = 1",
}

// lost is what gcc -O2 leaves no way to know.
var lost = map[string]string{
	"jumped_to changed":  "int = optimised out", // its caller passed 500, to a function that jumped here
	"bounces left":       "int = optimised out",
	"pieces by_value":    "point = optimised out",
	"aggregates varying": "int [] = {...}",
}

func wantKnown(t *testing.T, p stack.Process, except map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, frame := range slices.Backward(upToMain(t, p)) {
		for _, v := range variables(frame) {
			got[frame.Function+" "+v.Name] = v.Type + " = " + address.ReplaceAllString(v.Value, "ADDRESS") + v.Missing
		}
	}
	for name, want := range known {
		want = cmp.Or(except[name], want)
		if got[name] != want {
			t.Errorf("%s: got %s, want %s", name, got[name], want)
		}
	}
}

func TestLiveProcess(t *testing.T) {
	for way, except := range map[string]map[string]string{
		"gcc -O0": nil, "gcc -O0 -m32": nil, "gcc -O0 -gdwarf-2 -gz": nil, "gcc -O2": lost,
		"gcc -O2 -gsplit-dwarf -fdebug-types-section": lost,
	} {
		t.Run(way, func(t *testing.T) {
			p := testprog.Start(t, compile(t, "kinds.c", way), "block")
			p.AwaitBlocked(1)
			wantKnown(t, testprog.Dump(t, p.PID, "--args", "--locals"), except)
		})
	}
}

func TestRegistersOfAThreadThatIsNotStopped(t *testing.T) {
	p := testprog.Start(t, compile(t, "kinds.c", "gcc -O2 -static"), "block")
	p.AwaitBlocked(1)
	dump := testprog.Dump(t, p.PID, "--args", "--stop", "never")
	leaf := dump.Threads[0].Frames[1]
	if len(leaf.Args) != 4 || leaf.Args[0].Missing != errNotCaptured.Error() || !strings.Contains(strings.Join(dump.Warnings, ""), "--stop always") {
		t.Errorf("%+v; warnings %q", leaf, dump.Warnings)
	}
}

func TestFloatingPointRegisters(t *testing.T) {
	exe := compile(t, "floats.c", "gcc -O2 -static")
	p := testprog.Start(t, exe, "spin")
	var live stack.Process
	testprog.Eventually(t, "it spins", func() bool {
		live = testprog.Dump(t, p.PID, "--args")
		return live.Threads[0].Frames[0].Function == "scale"
	})
	_ = p.Cmd.Process.Kill()
	want := []stack.Variable{{Name: "ratio", Type: "double", Value: "2.5"}, {Name: "part", Type: "float", Value: "-0.1"}}
	for source, dump := range map[string]stack.Process{"live": live, "core": testprog.Dump(t, coretest.Crash(t, exe), "--args")} {
		if got := dump.Threads[0].Frames[0].Args; !slices.Equal(got, want) {
			t.Errorf("%s: %+v", source, got)
		}
	}
}

func TestCoreOfAnotherArchitecture(t *testing.T) {
	exe := compile(t, "kinds.c", "aarch64-linux-gnu-gcc -O0 -static")
	wantKnown(t, testprog.Dump(t, coretest.Crash(t, testprog.Need(t, "qemu-aarch64"), exe), "--args", "--locals"), nil)
}

func TestDeepStackHasValuesAtBothEnds(t *testing.T) {
	frames := upToMain(t, testprog.Dump(t, coretest.Crash(t, compile(t, "deep.c", "gcc -O0 -static")), "--args"))
	calls := frames[:len(frames)-1]
	for i, frame := range calls {
		switch want := strconv.Itoa(len(calls) - i); {
		case i == endFrames && frame.Args != nil:
			t.Errorf("frame %d has %+v", i, frame.Args)
		case i < endFrames || i > len(calls)-endFrames+10 || frame.Args != nil:
			if len(frame.Args) != 1 || frame.Args[0].Value != want {
				t.Fatalf("frame %d has %+v, want %s", i, frame.Args, want)
			}
		}
	}
}

func TestSlotsUnderPushedArguments(t *testing.T) {
	compilers := []string{"gcc", "clang"}
	if *everyBuild {
		compilers = append(compilers, "clang-14")
	}
	for _, compiler := range compilers {
		for _, flags := range []string{" -O2 -static", " -O2 -static -m32"} {
			frame := upToMain(t, testprog.Dump(t, coretest.Crash(t, compile(t, "pushes.c", compiler+flags)), "--locals"))[1]
			for _, v := range frame.Locals {
				want, ok := map[string]string{"pair": "{41, 42}", "spilled": "43"}[v.Name]
				if ok && v.Value != want && (v.Missing == "" || v.Name == "pair" && compiler != "clang-14") {
					t.Errorf("%s: %+v", compiler+flags, v)
				}
			}
			if len(frame.Locals) < 2 {
				t.Errorf("%s: %+v", compiler+flags, frame)
			}
		}
	}
}

func TestNeverAWrongArgument(t *testing.T) {
	testprog.Slow(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("the program steps itself with x86's trap flag")
	}
	all := ways("-Og", "-Os", "-fomit-frame-pointer", "-fno-omit-frame-pointer", "-fstack-protector-all")
	if *everyBuild { // it marks no epilogue, and takes no account of pushed arguments
		all = append(all, "clang-14 -O0", "clang-14 -O0 -fomit-frame-pointer", "clang-14 -O2")
	}
	for _, way := range all {
		t.Run(way, func(t *testing.T) {
			p := testprog.Spawn(t, testprog.Command(compile(t, "steps.c", way+" -static")))
			var steps, right, missing int
			for ; p.Line() == "step"; p.Send("") {
				steps++
				p.AwaitBlocked(1)
				for _, frame := range upToMain(t, testprog.Dump(t, p.PID, "--args")) {
					for _, v := range frame.Args {
						switch want, ok := strings.CutPrefix(v.Name, "is_"); {
						case !ok:
						case v.Value == want:
							right++
						case v.Missing != "":
							missing++
						default:
							t.Errorf("at %v, %s of %s is %s", frame.Offset, v.Name, frame.Function, v.Value)
						}
					}
				}
			}
			t.Logf("%d instructions: %d values right, %d missing", steps, right, missing)
			if right < steps {
				t.Error("that is too few")
			}
		})
	}
}
