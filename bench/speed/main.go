// Speed runs fpstack, its peers and a bare ptrace loop on the same targets, and
// prints the tables of docs/performance.md. From the top of the repository:
//
//	go run ./bench/speed [-run REGEXP] [-v]
//
// It needs two CPUs and a quiet machine. The exit status is 1 if a row could not be measured.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"strings"
	"time"
)

// The groups of rows, in the order of the tables.
var groups = []struct {
	name    string
	measure func(*bench)
}{
	{"dump", (*bench).dump},
	{"lines", (*bench).lines},
	{"threads", (*bench).threads},
	{"pause", (*bench).pause},
	{"sampling", (*bench).sampling},
	{"walk", (*bench).walk},
	{"python", (*bench).python},
	{"asyncio", (*bench).asyncio},
	{"ruby", (*bench).ruby},
	{"java", (*bench).java},
	{"goroutines", (*bench).goroutines},
	{"dwarf", (*bench).dwarf},
	{"scale", (*bench).scale},
	{"watch", (*bench).watch},
	{"churn", (*bench).churn},
	{"coverage", (*bench).coverage},
	{"deep", (*bench).deep},
	{"calls", (*bench).calls},
	{"shares", (*bench).shares},
	{"servers", (*bench).servers},
	{"scripts", (*bench).scripts},
	{"probes", (*bench).probes},
	{"heap", (*bench).heap},
}

var (
	only    = flag.String("run", "", "measure only the groups that match this `regexp`: "+groupNames())
	cache   = flag.String("cache", "", "keep the targets and peers in this `directory` (default: fpstack-bench in the user's cache)")
	binary  = flag.String("fpstack", "", "measure this `binary`, and do not build one")
	verbose = flag.Bool("v", false, "log each command and its medians")
)

func groupNames() string {
	var names []string
	for _, group := range groups {
		names = append(names, group.name)
	}
	return strings.Join(names, ", ")
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	// Children take their CPU from this thread, and end when it does.
	runtime.LockOSThread()
	chosen, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal(err)
	}
	var b *bench
	if err := attempt(func() { b = newBench() }); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", describeMachine())
	status, start := 0, time.Now()
	for _, group := range groups {
		if !chosen.MatchString(group.name) {
			continue
		}
		if err := attempt(func() { group.measure(b) }); err != nil {
			log.Printf("%s: NOT MEASURED: %v", group.name, err)
			status = 1
		}
	}
	log.Printf("\n%d of %d targets met, in %v", b.met, b.judged, time.Since(start).Round(time.Second))
	_ = os.RemoveAll(b.scratch)
	os.Exit(status)
}

// A failure ends one group of rows, which attempt then reports.
type failure struct{ error }

func failf(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func attempt(work func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			panic(r)
		}
	}()
	work()
	return nil
}
