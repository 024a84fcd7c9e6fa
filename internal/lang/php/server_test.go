package php

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

const sessionID = "0123456789abcdefghijklmnop"

// A site is a server of index.php.
type site struct {
	dir    string
	pid    int
	client http.Client
}

func (s *site) connect(t *testing.T, network, address string) {
	s.client.Transport = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	testprog.Eventually(t, "the site answers", func() bool { return s.request(t.Context(), "GET", "/") == http.StatusOK })
}

func (s *site) request(ctx context.Context, method, target string) int {
	request, _ := http.NewRequestWithContext(ctx, method, "http://localhost"+target, nil)
	request.AddCookie(&http.Cookie{Name: "PHPSESSID", Value: sessionID})
	response, err := s.client.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

func newSite(t *testing.T) *site {
	testprog.Slow(t)
	testprog.NeedNoYama(t)
	return &site{dir: copyScripts(t)}
}

func (s *site) configure(t *testing.T, name, text string) string {
	path := filepath.Join(s.dir, name)
	write(t, path, strings.ReplaceAll(text, "DIR", s.dir))
	return path
}

func startPool(t *testing.T, workers int, flags ...string) *site {
	s := newSite(t)
	fpm, _ := filepath.Glob("/usr/sbin/php-fpm*")
	if other := os.Getenv("FPSTACK_PHP_FPM"); other != "" {
		fpm = []string{other}
	}
	pool := s.configure(t, "pool.conf", fmt.Sprintf("error_log = DIR/log\n[www]\nlisten = DIR/fpm\npm = static\npm.max_children = %d\n", workers))
	flags = append([]string{"-n", "-F", "-y", pool, "-dsession.save_path=" + s.dir}, flags...)
	s.pid = testprog.Spawn(t, testprog.Command(testprog.Need(t, append(fpm, "php-fpm")...), flags...)).PID
	nginx := s.configure(t, "nginx.conf", `daemon off; master_process off; pid DIR/pid; events {}
http {
	access_log off;
	client_body_temp_path DIR; fastcgi_temp_path DIR; proxy_temp_path DIR; scgi_temp_path DIR; uwsgi_temp_path DIR;
	server {
		listen unix:DIR/http;
		location / {
			fastcgi_pass unix:DIR/fpm;
			fastcgi_param SCRIPT_FILENAME DIR/index.php;
			fastcgi_param SCRIPT_NAME /index.php;
			fastcgi_param REQUEST_METHOD $request_method;
			fastcgi_param REQUEST_URI $request_uri;
			fastcgi_param QUERY_STRING $query_string;
		}
	}
}`)
	testprog.Spawn(t, testprog.Command(testprog.Need(t, "nginx", "/usr/sbin/nginx"), "-e", s.dir+"/nginx.log", "-c", nginx))
	s.connect(t, "unix", s.dir+"/http")
	return s
}

func startApache(t *testing.T) *site {
	s := newSite(t)
	const modules = "/usr/lib/apache2/modules"
	module, _ := filepath.Glob(modules + "/libphp*.so")
	if len(module) == 0 {
		testprog.Missing(t, "libapache2-mod-php is not installed")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := free.Addr().String()
	_ = free.Close()
	conf := s.configure(t, "httpd.conf", fmt.Sprintf(`ServerName localhost
Listen %s
LoadModule mpm_prefork_module %[2]s/mod_mpm_prefork.so
LoadModule authz_core_module %[2]s/mod_authz_core.so
LoadModule dir_module %[2]s/mod_dir.so
LoadModule php_module %s
PidFile DIR/pid
ErrorLog DIR/log
DocumentRoot DIR
PHPIniDir DIR
StartServers 4
MinSpareServers 1
DirectoryIndex index.php
FallbackResource /index.php
php_admin_value session.save_path DIR
<Files index.php>
SetHandler application/x-httpd-php
</Files>
`, address, modules, module[0]))
	cmd := testprog.Command(testprog.Need(t, "apache2", "/usr/sbin/apache2"), "-d", s.dir, "-f", conf, "-DFOREGROUND")
	cmd.Env = append(cmd.Environ(), "PHP_INI_SCAN_DIR=")
	s.pid = testprog.Spawn(t, cmd).PID
	s.connect(t, "tcp", address)
	return s
}

// jam makes one request keep the session's lock and others wait for it, and returns the dump.
func (s *site) jam(t *testing.T, waiters int) (processes []stack.Process) {
	go s.request(t.Context(), "POST", "/checkout?token=secret")
	testprog.Eventually(t, "the lock is held", func() bool {
		_, err := os.Stat(s.dir + "/holding")
		return err == nil
	})
	for i := range waiters {
		go s.request(t.Context(), "GET", fmt.Sprintf("/cart/%d?password=secret", i))
	}
	testprog.Eventually(t, "all wait", func() bool {
		processes = testprog.DumpAll(t, "-f", s.pid)
		waiting := 0
		for _, p := range processes {
			if wait := p.Threads[0].Wait; wait != nil && wait.Kind == stack.WaitFileLock {
				waiting++
			}
		}
		return waiting == waiters
	})
	return processes
}

func checkJam(t *testing.T, processes []stack.Process) {
	t.Helper()
	requests := map[int]string{}
	for _, p := range processes {
		requests[p.PID] = p.Threads[0].Activity
	}
	seen := map[string]bool{}
	for _, p := range processes {
		thread := p.Threads[0]
		switch functions := testprog.Functions(scriptFrames(thread.Frames)); functions {
		case "session_start cart {main}":
			if !regexp.MustCompile(`^GET /cart/\d+$`).MatchString(thread.Activity) || seen[thread.Activity] || requests[thread.Wait.Owner] != "POST /checkout" {
				t.Errorf("%q has %+v, and the holder serves %q", thread.Activity, thread.Wait, requests[thread.Wait.Owner])
			}
			seen[thread.Activity] = true
		case "sleep hold cart {main}":
		default:
			if functions != "" || thread.Activity != "" {
				t.Errorf("an idle process has %q and %q", functions, thread.Activity)
			}
		}
	}
	if len(seen) == 0 {
		t.Error("none is in session_start")
	}
}

func TestAPoolBehindOneSessionLockIsOneScreen(t *testing.T) {
	s := startPool(t, 44)
	checkJam(t, s.jam(t, 40))
	text := fpstack(t, "dump", "-f", s.pid)
	headline := regexp.MustCompile(`^45 processes\n\n40 threads are waiting for flock on \S+/sess_0123…, held by (\d+)\n +\d+ \S+ +hold index.php:\d+ +POST /checkout\n`)
	if strings.Count(text, "\n") > 55 || !strings.Contains(text, "40 processes alike") || !headline.MatchString(text) {
		t.Errorf("got:\n%s", text)
	}
	for _, secret := range []string{"secret", sessionID} {
		if strings.Contains(text+fpstack(t, "dump", "-f", s.pid, "--full")+fpstack(t, "dump", "-f", s.pid, "--format", "json"), secret) {
			t.Errorf("a dump has %q", secret)
		}
	}
}

func TestApachesWorkersShowTheirRequests(t *testing.T) {
	checkJam(t, startApache(t).jam(t, 2))
}

func TestRequestsThatReuseMemoryAreNeverMisnamed(t *testing.T) {
	judge := langtest.Chains("root;p1;p2", "root;q1;q2", "root;r1;r2")
	for name, flags := range map[string][]string{
		"compiled each time": nil,
		"cached":             {"-dzend_extension=opcache", "-dopcache.file_update_protection=0", "-dopcache.memory_consumption=16"},
	} {
		t.Run(name, func(t *testing.T) {
			s := startPool(t, 1, flags...)
			pages := []string{"p", "q", "r"}
			for _, page := range pages {
				write(t, s.dir+"/"+page+".php", strings.ReplaceAll(
					`<?php function X2() { for ($i = 0; $i < 200000; $i++); } function X1() { X2(); } X1();`, "X", page))
			}
			var load sync.WaitGroup
			t.Cleanup(load.Wait)
			load.Go(func() {
				for i := 0; t.Context().Err() == nil; i++ {
					s.request(t.Context(), "GET", "/?page="+pages[i%len(pages)])
				}
			})
			langtest.CheckSamples(t, *samples, []string{";p2", ";q2", ";r2"}, recorder(t, "-f", "-p", s.pid), func(stack string) langtest.Verdict {
				return judge("root;" + stack)
			})
		})
	}
}
