// Oracle single-steps programs built in many ways, checks the unwinder at every
// instruction, and prints the table of docs/unwinding.md. From the top of the repository:
//
//	go run ./bench/oracle [-run REGEXP] [-v]
//
// Given programs as arguments, it checks those instead, and needs no compiler.
package main

import (
	"cmp"
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/oracle"
)

var (
	only    = flag.String("run", "", "check only the builds whose command line matches this `regexp`")
	verbose = flag.Bool("v", false, "list each build, and where its walks went astray")
	keep    = flag.String("keep", "", "keep the programs in this `directory`, and reuse those that are there")
	startup = flag.Bool("startup", false, "include the dynamic linker's start-up in every run, not only in the first of each row")
	rounds  = flag.String("rounds", "1", "how often each program repeats its work")
	limit   = flag.Int("limit", 500_000, "the most `instructions` of one program")
)

// A row is the sum of some runs.
type row struct {
	name     string
	programs int
	oracle.Result
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	var rows []*row
	var err error
	if flag.NArg() == 0 {
		rows, err = checkMatrix()
	}
	for _, path := range flag.Args() {
		rows = append(rows, &row{name: filepath.Base(path)})
		err = cmp.Or(err, rows[len(rows)-1].check(path, path, *startup))
	}
	if err != nil {
		log.Fatal(err)
	}
	if total := printTable(rows); total.Stopped.Wrong+total.Blocked.Wrong > 0 {
		os.Exit(1)
	}
}

func checkMatrix() (rows []*row, err error) {
	pattern, err := regexp.Compile(*only)
	if err != nil {
		return nil, err
	}
	dir := *keep
	if dir == "" {
		if dir, err = os.MkdirTemp("", "oracle"); err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	for _, build := range oracle.Matrix() {
		if !pattern.MatchString(build.String()) {
			continue
		}
		path := filepath.Join(dir, fmt.Sprintf("%.3x", sha256.Sum256([]byte(build.String()))))
		if _, err := os.Stat(path); err != nil {
			if err := build.Compile("testdata/unwind/steps", path); err != nil {
				return nil, err
			}
		}
		i := slices.IndexFunc(rows, func(r *row) bool { return r.name == rowName(build) })
		if i < 0 {
			i, rows = len(rows), append(rows, &row{name: rowName(build)})
		}
		if err := rows[i].check(build.String(), path, *startup || *only == "" && rows[i].programs == 0); err != nil {
			return nil, err
		}
	}
	return rows, nil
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

func (r *row) check(title, path string, startup bool) error {
	result, err := oracle.Run(path, oracle.Options{Args: []string{*rounds}, Startup: startup, Limit: *limit})
	if err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	r.add(&row{programs: 1, Result: result})
	if *verbose {
		log.Printf("%s (%s): %d instructions", title, filepath.Base(path), result.Instructions)
		listFaults("", result.Stopped.Faults)
		// Without a stop, it is expected that a register is sometimes missed.
		maps.DeleteFunc(result.Blocked.Faults, func(f oracle.Fault, _ int) bool { return !f.Wrong })
		listFaults(" without a stop", result.Blocked.Faults)
	}
	return nil
}

func listFaults(how string, counts map[oracle.Fault]int) {
	const most = 8
	for _, kind := range []string{"WRONG", "short"} {
		faults := slices.DeleteFunc(slices.Collect(maps.Keys(counts)), func(f oracle.Fault) bool { return f.Wrong != (kind == "WRONG") })
		slices.SortFunc(faults, func(a, b oracle.Fault) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a.Where, b.Where)) })
		for _, f := range faults[:min(len(faults), most)] {
			log.Printf("\t%6d %s%s at %s", counts[f], kind, how, f.Where)
		}
	}
}

func (r *row) add(other *row) {
	r.programs += other.programs
	r.Instructions += other.Instructions
	r.Stopped.Wrong += other.Stopped.Wrong
	r.Stopped.Short += other.Stopped.Short
	r.Blocked.Wrong += other.Blocked.Wrong
	r.Blocked.Short += other.Blocked.Short
}

func printTable(rows []*row) (total row) {
	fmt.Println("| Build | Programs | Instructions | Wrong | Short | Whole | Wrong, pc and sp only | Whole, pc and sp only |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|--:|")
	total.name = "all"
	for _, r := range rows {
		total.add(r)
	}
	for _, r := range append(rows, &total) {
		whole := func(s oracle.Score) float64 { return 100 - 100*float64(s.Wrong+s.Short)/float64(r.Instructions) }
		fmt.Printf("| %s | %d | %d | %d | %d | %.3f%% | %d | %.1f%% |\n",
			r.name, r.programs, r.Instructions, r.Stopped.Wrong, r.Stopped.Short, whole(r.Stopped), r.Blocked.Wrong, whole(r.Blocked))
	}
	return total
}
