package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const debianRuby = "/usr/bin/ruby"

func (b *bench) ruby() {
	const hertz = 100
	spy := b.conda("rbspy", "rbspy")
	spyName := versioned("rbspy", spy, "--version")
	t := b.startMetered([]string{debianRuby, sources + "target.rb"})
	defer t.end()
	all, folded := expected{"spin": 1, "descend": usualDepth, "target.rb": usualDepth}, expected{"spin": 1, "descend": 1, "target.rb": 1}
	b.run(tool{name: "fpstack", command: []string{b.fpstack, "dump", t.pid, "--format", "json"}, holds: all}, nil)
	c := b.race(
		tool{name: "fpstack", command: []string{b.fpstack, "dump", t.pid}, holds: folded},
		tool{name: "rbspy", command: []string{spy, "snapshot", "-p", t.pid}, holds: all},
	)
	b.compare("Dump of "+versioned("Ruby", debianRuby, "--version"), seconds, c[0].wall, 0.5, figure{spyName, c[1].wall})

	raw := filepath.Join(b.scratch, "rbspy.raw")
	record := fmt.Sprintf("record --silent --format collapsed --file - --raw-file %s -r %d -d %s -p %s", raw, hertz, wholeSeconds(samplingTime), t.pid)
	lost := b.burdens(t,
		b.ourRecord(t, hertz, samplingTime, expected{"spin": 1, "descend": usualDepth}),
		tool{name: "rbspy", command: append([]string{spy}, strings.Fields(record)...), holds: all},
	)
	b.compare("Time that it loses at 100 Hz", percent, lost[0].loss, 0.5, figure{spyName, lost[1].loss})
}

// A script is a real program in Ruby or PHP.
type script struct {
	name  string
	holds string // a frame that its profile must have
	// start returns the program, and what puts load on it, if anything.
	start func(b *bench) (program *target, others []*target)
}

var scripts = []script{
	{"rdoc", "RDoc::RDoc#parse_file", func(b *bench) (*target, []*target) { return b.rdoc(debianRuby), nil }},
	{"rdoc with YJIT", "RDoc::RDoc#parse_file", func(b *bench) (*target, []*target) { return b.rdoc(b.conda("ruby", "ruby"), "--yjit"), nil }},
	{"puma", "Puma::Server#process_client", (*bench).puma},
	{"php-fpm", "Item::render", func(b *bench) (*target, []*target) { return b.fpm() }},
	{"php-fpm with the JIT", "Item::render", func(b *bench) (*target, []*target) {
		return b.fpm("-dopcache.jit=tracing", "-dopcache.jit_buffer_size=32M")
	}},
	{"Composer", `Composer\Autoload\AutoloadGenerator::dump`, (*bench).composer},
}

var onlyScripts = flag.String("scripts", "", "in that group, measure only the rows that match this `regexp`")

func (b *bench) repeat(command ...string) *target {
	return b.startOn(&b.bothCPUs, append([]string{"sh", "-c", `while "$@" >/dev/null 2>&1; do :; done`, "sh"}, command...)...)
}

func (b *bench) rdoc(ruby ...string) *target {
	library := strings.TrimSpace(output(ruby[0], "-e", `puts RbConfig::CONFIG["rubylibdir"]`))
	return b.repeat(append(ruby, filepath.Dir(ruby[0])+"/rdoc", "-q", "--force-update", "-O", "-o", b.scratch+"/rdoc", library+"/net", library+"/rubygems")...)
}

func freePort() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	check(listener.Close())
	return strings.TrimPrefix(listener.Addr().String(), "127.0.0.1:")
}

func (b *bench) load(port string) *target {
	awaitPort("127.0.0.1:" + port)
	return b.startOn(&b.bothCPUs, wrk(port)...)
}

func (b *bench) puma() (*target, []*target) {
	port := freePort()
	t := b.startOn(&b.bothCPUs, "puma", "-s", "-q", "-t", "4", "-w", "1", "-b", "tcp://127.0.0.1:"+port, sources+"site.ru")
	return t, []*target{b.load(port)}
}

func (b *bench) fpm(flags ...string) (*target, []*target) {
	programs, _ := filepath.Glob("/usr/sbin/php-fpm*")
	if len(programs) == 0 {
		failf("php-fpm is not installed")
	}
	inner, port := freePort(), freePort()
	pool := fmt.Sprintf("error_log = %s/fpm.log\n[www]\nlisten = 127.0.0.1:%s\npm = static\npm.max_children = 2\n", b.scratch, inner)
	t := b.startOn(&b.bothCPUs, append([]string{programs[0], "-F", "-R", "-y", b.write("pool.conf", pool)}, flags...)...)
	awaitPort("127.0.0.1:" + inner)
	config := fmt.Sprintf(`daemon off; master_process off; pid %s/nginx.pid; events {}
http { access_log off; server { listen 127.0.0.1:%s; location / { fastcgi_pass 127.0.0.1:%s; fastcgi_param SCRIPT_FILENAME %s;
fastcgi_param REQUEST_METHOD $request_method; fastcgi_param REQUEST_URI $request_uri; } } }`, b.scratch, port, inner, must(filepath.Abs(sources+"site.php")))
	nginx := b.startOn(&b.bothCPUs, "nginx", "-e", os.DevNull, "-c", b.write("nginx.conf", config))
	return t, []*target{nginx, b.load(port)}
}

// composer makes a map of the classes in its own source, which needs no network.
func (b *bench) composer() (*target, []*target) {
	b.write("composer.json", `{"autoload": {"classmap": ["/usr/share/php/Composer", "/usr/share/php/Symfony"]}}`)
	return b.repeat("env", "COMPOSER_DISABLE_NETWORK=1", "COMPOSER_ALLOW_SUPERUSER=1", "COMPOSER_HOME="+b.scratch+"/composer",
		"composer", "-n", "-d", b.scratch, "dump-autoload"), nil
}

func (b *bench) scripts() {
	for _, s := range scripts {
		if must(regexp.MatchString(*onlyScripts, s.name)) {
			b.script(s)
		}
	}
}

// script counts the stacks that reach their root and have no unknown frame.
func (b *bench) script(s script) {
	const enough, hertz, most = 20_000, 4000, 0.005
	t, others := s.start(b)
	for _, started := range append(others, t) {
		defer started.endFamily()
	}
	record := b.ourRecord(t, hertz, 3*time.Second, nil)
	record.command, record.free = append(record.command, "-f", "--no-lines"), true
	total, short, seen := 0, 0, expected{}
	for rounds := 0; total < enough; rounds++ {
		if rounds == 100 {
			failf("%s gave only %d samples", s.name, total)
		}
		_, text := b.run(record, nil)
		seen[s.holds] += strings.Count(text, s.holds)
		for _, line := range foldedLine.FindAllStringSubmatch(text, -1) {
			stack, count := line[1], must(strconv.Atoi(line[2]))
			if strings.Contains(stack, "[not sampled]") {
				continue
			}
			total += count
			if strings.Contains(stack, "[incomplete]") || strings.Contains(stack, "[unknown]") {
				short += count
				if *verbose {
					log.Println("short:", count, stack[:min(len(stack), 60)], "…", stack[max(len(stack)-200, 0):])
				}
			}
		}
	}
	if seen[s.holds] == 0 {
		failf("the profile of %s lacks %s", s.name, s.holds)
	}
	share := float64(short) / float64(total)
	b.row(wholeStacks, share <= most, s.name, thousands(total), thousands(short), fmt.Sprintf("%.2f%%", 100*(1-share)), "≥ 99.5%")
}

const wholeStacks = "Program|Samples|Short|Whole|Target|Verdict"

var foldedLine = regexp.MustCompile(`(?m)^(.*) (\d+)$`)
