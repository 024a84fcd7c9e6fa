// Oracle single-steps programs built in many ways, checks the unwinder at every
// instruction, and prints the table of docs/verification.md. From the top of the repository:
//
//	go run ./bench/oracle [-run REGEXP] [-v]
//
// Given programs as arguments, it checks those instead, and needs no compiler.
package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/fpstack/fpstack/internal/oracle"
)

var (
	only    = flag.String("run", "", "check only the builds whose command line matches this `regexp`")
	verbose = flag.Bool("v", false, "list each build, and where its walks went astray")
	keep    = flag.String("keep", "", "keep the programs in this `directory`, and reuse those that are there")
	startup = flag.Bool("startup", false, "include the dynamic linker's start-up in every run, not only in one for each compiler")
	workers = flag.Int("j", runtime.NumCPU(), "check this `many` programs at a time")
	rounds  = flag.String("rounds", "3", "how often each program repeats its work")
	limit   = flag.Int("limit", 250_000, "the most `instructions` of one program")
)

// A row is the sum of some runs.
type row struct {
	name     string
	programs int
	oracle.Result
}

// A job is one program.
type job struct {
	row
	build   *oracle.Build // nil if the program was given
	path    string
	startup bool
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	dir, err := os.MkdirTemp("", "oracle")
	if err != nil {
		log.Fatal(err)
	}
	jobs, err := plan(cmp.Or(*keep, dir))
	if err == nil {
		err = runAll(jobs)
	}
	if err = cmp.Or(err, os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
	if total := printTable(jobs); total.Stopped.Wrong+total.Blocked.Wrong > 0 {
		os.Exit(1)
	}
}

func plan(dir string) (jobs []*job, err error) {
	for _, path := range flag.Args() {
		jobs = append(jobs, &job{row: row{name: filepath.Base(path)}, path: path, startup: *startup})
	}
	pattern, err := regexp.Compile(*only)
	if err != nil || len(jobs) > 0 {
		return jobs, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	for _, build := range oracle.Matrix() {
		if pattern.MatchString(build.String()) {
			path := filepath.Join(dir, fmt.Sprintf("%.3x", sha256.Sum256([]byte(build.String()))))
			// Starting up is the same for every build of a compiler.
			fromStart := *startup || build.Flags == "-O2" || build.Flags == "-m32 -O2" || build.Flags == ""
			jobs = append(jobs, &job{row{name: rowName(build)}, &build, path, fromStart})
		}
	}
	if len(jobs) == 0 {
		return nil, fmt.Errorf("no build matches %q", *only)
	}
	return jobs, os.MkdirAll(dir, 0o755)
}

func runAll(jobs []*job) error {
	failures, slots := make([]error, len(jobs)), make(chan struct{}, max(*workers, 1))
	var running sync.WaitGroup
	for i, j := range jobs {
		slots <- struct{}{}
		running.Go(func() {
			failures[i] = j.run()
			<-slots
		})
	}
	running.Wait()
	return errors.Join(failures...)
}

func rowName(b oracle.Build) string {
	name := b.Compiler
	if strings.Contains(b.Flags, "-m32") {
		name += " -m32"
	}
	switch {
	case b.Remove != "":
		name += ", static, all CFI removed"
	case b.Compiler != "musl-gcc" && !b.HasCFI():
		name += ", no CFI"
	}
	if !b.HasCFI() && slices.Contains(strings.Fields(b.Flags), oracle.Stripped) {
		name += ", stripped"
	}
	return name
}

func (j *job) run() (err error) {
	title := j.path
	if j.build != nil {
		title = j.build.String() + " -o " + j.path
		if _, err = os.Stat(j.path); err != nil {
			err = j.build.Compile("testdata/unwind/steps", j.path)
		}
	}
	if err == nil {
		j.programs = 1
		inThread := j.build != nil && strings.Contains(j.build.Flags, oracle.InThread)
		j.Result, err = oracle.Run(j.path, oracle.Options{Args: []string{*rounds}, Startup: j.startup, NewThread: inThread, Limit: *limit})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	if *verbose {
		// Without a stop, it is expected that a register is sometimes missed.
		maps.DeleteFunc(j.Blocked.Faults, func(f oracle.Fault, _ int) bool { return !f.Wrong })
		log.Printf("%s: %d instructions%s%s", title, j.Instructions, listFaults("", j.Stopped.Faults), listFaults(" without a stop", j.Blocked.Faults))
	}
	return nil
}

func listFaults(how string, counts map[oracle.Fault]int) (list string) {
	const most = 20
	for _, kind := range []string{"WRONG", "short"} {
		faults := slices.DeleteFunc(slices.Collect(maps.Keys(counts)), func(f oracle.Fault) bool { return f.Wrong != (kind == "WRONG") })
		slices.SortFunc(faults, func(a, b oracle.Fault) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a.Where, b.Where)) })
		for _, f := range faults[:min(len(faults), most)] {
			list += fmt.Sprintf("\n\t%6d %s%s at %s", counts[f], kind, how, f.Where)
		}
	}
	return list
}

func (r *row) add(other *row) {
	r.programs += other.programs
	r.Instructions += other.Instructions
	r.Stopped.Wrong += other.Stopped.Wrong
	r.Stopped.Short += other.Stopped.Short
	r.Blocked.Wrong += other.Blocked.Wrong
	r.Blocked.Short += other.Blocked.Short
}

func printTable(jobs []*job) (total row) {
	fmt.Println("| Build | Programs | Instructions | Wrong | Short | Whole | Wrong, pc and sp only | Whole, pc and sp only |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|--:|")
	total.name = "all"
	var rows []*row
	for _, j := range jobs {
		i := slices.IndexFunc(rows, func(r *row) bool { return r.name == j.name })
		if i < 0 {
			i, rows = len(rows), append(rows, &row{name: j.name})
		}
		rows[i].add(&j.row)
		total.add(&j.row)
	}
	for _, r := range append(rows, &total) {
		whole := func(s oracle.Score) float64 { return 100 - 100*float64(s.Wrong+s.Short)/float64(r.Instructions) }
		fmt.Printf("| %s | %d | %d | %d | %d | %.3f%% | %d | %.1f%% |\n",
			r.name, r.programs, r.Instructions, r.Stopped.Wrong, r.Stopped.Short, whole(r.Stopped), r.Blocked.Wrong, whole(r.Blocked))
	}
	return total
}
