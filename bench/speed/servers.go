package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A server is a real program, and the load that is put on it.
type server struct {
	name string
	// commands returns both for a port of the loopback address.
	commands func(b *bench, port string) (serve, load []string)
	// scripted says that perf cannot name its own functions, so only those that perf does name are compared.
	scripted bool
}

var servers = []server{
	{name: "redis", commands: func(_ *bench, port string) (serve, load []string) {
		return []string{"redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--logfile", os.DevNull},
			strings.Fields("redis-benchmark -h 127.0.0.1 -t set -c 5 -n 1000000000 -q -p " + port)
	}},
	{name: "nginx", commands: func(b *bench, port string) (serve, load []string) {
		config := fmt.Sprintf("daemon off; master_process off; pid %s/nginx.pid; events {}\nhttp { access_log off; server { listen 127.0.0.1:%s; return 200 hello; } }", b.scratch, port)
		return []string{"nginx", "-e", os.DevNull, "-c", b.write("nginx.conf", config)}, wrk(port)
	}},
	{name: "PostgreSQL", commands: (*bench).postgres},
	{name: "Go", commands: func(b *bench, port string) (serve, load []string) {
		return []string{b.made("server", "sh", "-c", `go build "$@" "$0"`, sources+"server/main.go"), "127.0.0.1:" + port}, wrk(port)
	}},
	{name: "Node", scripted: true, commands: func(_ *bench, port string) (serve, load []string) {
		return []string{"node", sources + "server.js", port}, wrk(port)
	}},
}

func wrk(port string) []string {
	return strings.Fields("wrk -t 1 -c 5 -d 600 http://127.0.0.1:" + port)
}

// postgres makes a database that belongs to nobody, since the server refuses root.
func (b *bench) postgres(port string) (serve, load []string) {
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(programs) == 0 {
		failf("PostgreSQL is not installed")
	}
	asNobody := func(command string) []string {
		return strings.Fields("setpriv --pdeathsig KILL --reuid 65534 --regid 65534 --clear-groups env -C / " + programs[0] + "/" + command)
	}
	data := filepath.Join(b.scratch, "postgres")
	if os.Mkdir(data, 0o700) == nil {
		check(errors.Join(os.Chmod(b.scratch, 0o711), os.Chown(data, 65534, 65534)))
		output(asNobody("initdb -N -A trust -U bench " + data)...)
	}
	client := programs[0] + "/pgbench -h 127.0.0.1 -U bench -p " + port
	return asNobody("postgres -c log_min_messages=panic -c fsync=off -h 127.0.0.1 -p " + port + " -k " + data + " -D " + data),
		[]string{"sh", "-c", "until " + client + " -i -q postgres 2>/dev/null; do sleep 0.2; done; exec " + client + " -n -S -c 4 -T 600 postgres"}
}

func (b *bench) servers() {
	for _, s := range servers {
		for _, condition := range []string{"idle", "beside two hogs", "beside two hogs of other sessions", "pinned"} {
			if must(regexp.MatchString(*onlyServers, s.name+", "+condition)) {
				b.server(s, condition)
			}
		}
	}
}

var onlyServers = flag.String("servers", "", "in that group, measure only the rows that match this `regexp`")

// server runs perf and fpstack by turns. Together they would disagree, since perf makes each
// context switch dearer, and does not count that time itself.
func (b *bench) server(s server, condition string) {
	const rounds, warmUp, perfTime, ourTime = 2, 2 * time.Second, time.Second, 4 * time.Second
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	check(listener.Close())
	serve, load := s.commands(b, strings.TrimPrefix(address, "127.0.0.1:"))
	cpus := &b.bothCPUs
	if condition == "pinned" {
		cpus = &b.targetCPU
	}
	t := b.startOn(cpus, serve...)
	defer t.endFamily()
	awaitPort(address)
	defer b.startOn(&b.bothCPUs, load...).endFamily()
	hog := []string{"sh", "-c", "while :; do :; done"}
	if strings.HasSuffix(condition, "sessions") { // the kernel's autogroups then schedule them apart from fpstack
		hog = append([]string{"setsid"}, hog...)
	}
	for i := 0; i < 2 && strings.Contains(condition, "hogs"); i++ {
		defer b.startOn(&b.bothCPUs, hog...).end()
	}
	time.Sleep(warmUp)

	everyProcess := &target{pid: strings.Trim(strings.ReplaceAll(fmt.Sprint(t.family()), " ", ","), "[]")}
	record := b.ourRecord(t, 99, ourTime, expected{"samples in": 1})
	record.command, record.free = append(record.command, "-f", "--no-lines"), true
	ours, perf, taken := map[string]float64{}, map[string]float64{}, 0.0
	for range rounds {
		b.run(b.perfRecord(everyProcess, "fp", truthHertz, perfTime), nil)
		addSelf(perf, b.perfTally(nil))
		counts := b.ourTally(record)
		addSelf(ours, counts)
		taken += counts.stacksRead
	}
	b.worstShare(s.name+", "+condition, s.scripted, ours, taken, perf)
}

func awaitPort(address string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if connection, err := net.Dial("tcp", address); err == nil {
			_ = connection.Close()
			return
		}
	}
	failf("nothing listens on %s", address)
}

var (
	// decoration is what the two tools' names for one function differ in: aliases, versions and arguments.
	decoration = regexp.MustCompile(`^(_*GI_)?_*(libc_)?|(\.abi0|\.isra\.\d+|@.*| \(.*|<.*>)$`)
	nameless   = regexp.MustCompile(`\+0x[0-9a-f]+$|^\[unknown\]$`)
)

func addSelf(into map[string]float64, from *tally) {
	for function, count := range from.self {
		if nameless.MatchString(function) {
			function = "functions with no name"
		}
		into[decoration.ReplaceAllString(function, "")] += count
	}
}

// worstShare judges the function whose self time is furthest from perf's. It may be 5 points off, beyond sampling error.
func (b *bench) worstShare(work string, onlyPerfs bool, ours map[string]float64, taken float64, perf map[string]float64) {
	sum := func(counts map[string]float64) (total float64) {
		for _, count := range counts {
			total += count
		}
		return total
	}
	ourTotal, perfTotal := sum(ours), sum(perf)
	difference := func(f string) float64 { return ours[f]/ourTotal - perf[f]/perfTotal }
	functions := slices.Collect(maps.Keys(perf))
	if onlyPerfs {
		functions = slices.DeleteFunc(functions, func(f string) bool { return strings.HasPrefix(f, "Builtins_") || strings.Contains(f, "no name") })
	} else {
		functions = slices.AppendSeq(functions, maps.Keys(ours))
	}
	worst := slices.MaxFunc(functions, func(f, g string) int { return cmp.Compare(math.Abs(difference(f)), math.Abs(difference(g))) })
	share := (ours[worst]/ourTotal + perf[worst]/perfTotal) / 2
	sampling := 2 * math.Sqrt(share*(1-share)*(1/taken+1/perfTotal))
	b.row(onServers, math.Abs(difference(worst)) <= 0.05+sampling, work, "`"+worst+"`",
		fmt.Sprintf("%.1f%%", 100*ours[worst]/ourTotal), fmt.Sprintf("%.1f%%", 100*perf[worst]/perfTotal), fmt.Sprintf("5 + %.1f", 100*sampling))
}
