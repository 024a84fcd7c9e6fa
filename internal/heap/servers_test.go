package heap_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

// during attaches to a process for as long as work takes, and returns the folded stacks and what work has printed.
func during(t *testing.T, pid any, work func() string, args ...any) (largest string, amount int, printed string) {
	t.Helper()
	output := filepath.Join(testprog.TempDir(t), "out.folded")
	cmd := testprog.FpstackCommand(t, append(args, "--no-lines", "-o", output, "-p", pid)...)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `exec "$@" 2>&1`, "sh"}, cmd.Args...)
	tracer := testprog.Spawn(t, cmd)
	tracer.Expect("fpstack: tracing")
	printed = work()
	_ = syscall.Kill(tracer.PID, syscall.SIGINT)
	if notes := tracer.Rest(); testprog.Wait(cmd) != 0 || strings.Contains(notes, "disturbed") {
		t.Fatal(notes)
	}
	for stack, n := range testprog.Folded(t, string(testprog.ReadFile(t, output))) {
		if n > amount {
			largest, amount = stack, n
		}
	}
	return largest, amount, printed
}

// findFaults has a server do the same work alone, under heap and under trace.
func findFaults(t *testing.T, pid any, work func() string, leaker string, leaked int, slow string) {
	alone := work()
	stack, bytes, printed := during(t, pid, work, "heap")
	if !strings.Contains(stack, ";"+leaker+";") || bytes < leaked || bytes > 2*leaked || printed != alone {
		t.Errorf("%d bytes in %s\nalone: %.300s\nwatched: %.300s", bytes, stack, alone, printed)
	}
	stack, took, printed := during(t, pid, work, "trace", slow+" if duration > 200ms", "--sum", "duration")
	if !strings.HasSuffix(stack, ";"+slow) || took < 200e6 || printed != alone || work() != alone {
		t.Errorf("%d ns in %s\nalone: %.300s\ntraced: %.300s", took, stack, alone, printed)
	}
}

func TestRedis(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	socket, client := filepath.Join(testprog.TempDir(t), "socket"), testprog.Need(t, "redis-cli")
	server := testprog.Spawn(t, testprog.Command(testprog.Need(t, "redis-server"),
		"--port", "0", "--unixsocket", socket, "--save", "", "--enable-debug-command", "yes", "--logfile", "/dev/null"))
	ask := func(commands string) string {
		cmd := testprog.Command(client, "-s", socket)
		cmd.Stdin = strings.NewReader(commands)
		return testprog.Run(t, cmd).Stdout
	}
	testprog.Eventually(t, "it listens", func() bool { return ask("ping") == "PONG\n" })
	var round int
	findFaults(t, server.PID, func() string {
		round++
		var commands strings.Builder
		for n := range 100 {
			fmt.Fprintf(&commands, "setrange kept%d-%d 100000 x\nset passing %d\nget passing\n", round, n, n)
		}
		return ask(commands.String() + "debug sleep 0.25\n")
	}, "setrangeCommand", 100*100_000, "processCommand")
}

func TestPostgreSQL(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	postgres, data := testprog.NeedFile(t, append(found, "postgres")[0], "postgresql"), filepath.Join(testprog.TempDir(t), "data")
	testprog.NeedNoYama(t)
	testprog.Must(t, testprog.Command(filepath.Join(filepath.Dir(postgres), "initdb"), "--no-sync", "--no-locale", "-U", "test", data))
	server := testprog.Spawn(t, testprog.Command(postgres, "-D", data, "-k", data, "-h", "", "-c", "log_min_messages=panic"))
	defer func() {
		_ = syscall.Kill(server.PID, syscall.SIGQUIT) // its children have sessions of their own
		testprog.Wait(server.Cmd)
	}()
	psql := []string{"-h", data, "-U", "test", "-qAtX", "postgres"}
	client := filepath.Join(filepath.Dir(postgres), "psql")
	testprog.Eventually(t, "it listens", func() bool {
		return testprog.Run(t, testprog.Command(client, append(psql, "-c", "select 1")...)).Status == 0
	})
	session := testprog.Spawn(t, testprog.Command(client, psql...))
	session.Send("select pg_backend_pid();")
	var round int
	findFaults(t, session.Line(), func() string {
		round++
		for n := range 100 {
			session.Send(fmt.Sprintf("set kept.value_%d_%d = '%s';", round, n, strings.Repeat("x", 50_000)))
		}
		session.Send("select md5(string_agg(n::text, ',')), pg_sleep(0.25) from generate_series(1, 20000) n;")
		return session.Line()
	}, "ExecSetVariableStmt", 100*50_000, "PortalRun")
}
