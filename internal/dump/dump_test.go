package dump_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func TestAnIdleParentMentionsItsChildren(t *testing.T) {
	p := testprog.Start(t, "/bin/sh", "-c", `sh -c 'echo ready; read line'; true`)
	p.AwaitBlocked(1)
	if notes := testprog.Dump(t, p.PID).Notes; !strings.Contains(fmt.Sprint(notes), "1 descendant, which -f") {
		t.Errorf("the notes are %q", notes)
	}
	testprog.NeedNoYama(t)
	if notes := testprog.DumpAll(t, "-f", p.PID)[0].Notes; len(notes) > 0 {
		t.Errorf("with -f, the notes are %q", notes)
	}
}

func TestTwoDumpsShowALeak(t *testing.T) {
	testprog.Slow(t)
	program, dir := testprog.Go(t, "./testdata/golang/parked/main.go"), testprog.TempDir(t)
	for _, leaked := range []string{"10", "500"} {
		p := testprog.Start(t, program, leaked)
		testprog.Eventually(t, "the crowd is counted", func() bool {
			folded := testprog.Folded(t, testprog.Fpstack(t, "dump", p.PID, "--format", "folded").Stdout)
			return fmt.Sprint(folded["main.crowd;main.receive;main.inlined;main.innermost"]) == leaked
		})
		for _, ending := range []string{".pb.gz", ".svg", ".html"} {
			testprog.Must(t, testprog.FpstackCommand(t, "dump", p.PID, "-o", dir+"/"+leaked+ending))
		}
	}
	text := testprog.Must(t, testprog.FpstackCommand(t, "report", dir+"/500.pb.gz", "--base", dir+"/10.pb.gz"))
	if !regexp.MustCompile(`Largest changes.*\n.*\n.* \+\d{4}\.\d+% .*main\.innermost`).MatchString(text) {
		t.Error(text)
	}
}

func TestReportByProcessHasTheTitle(t *testing.T) {
	p := testprog.Start(t, testprog.Need(t, "perl"), "-e", `$0 = "orders: worker process 7"; $| = 1; print "ready\n"; <STDIN>`)
	saved := testprog.TempDir(t) + "/saved.pb.gz"
	testprog.Must(t, testprog.FpstackCommand(t, "record", "-p", p.PID, "--mode", "wall", "-d", "100ms", "-o", saved))
	if folded := testprog.Must(t, testprog.FpstackCommand(t, "report", saved, "--by", "process", "--format", "folded")); !strings.HasPrefix(folded, "orders: worker process 7") {
		t.Error(folded)
	}
}
