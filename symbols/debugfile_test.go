package symbols

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func TestDebugFilesAreFound(t *testing.T) {
	for _, id := range []string{"sha1", "none"} {
		original := shapes(t, "gcc", "-Wl,--build-id="+id)
		program, debugFile := stripped(t, original)
		dir, userDir := filepath.Dir(program), t.TempDir()
		tool(t, dir, "objcopy", "--add-gnu-debuglink="+debugFile, program)
		_, otherBuild := stripped(t, shapes(t, "clang"))
		locations := []string{dir + "/shapes.dbg", dir + "/.debug/shapes.dbg", userDir + dir + "/shapes.dbg", userDir + "/shapes.dbg"}
		if id := open(t, program, Options{}).BuildID(); id != "" {
			locations = append(locations, userDir+"/.build-id/"+id[:2]+"/"+id[2:]+".debug", userDir+"/shapes")
		}
		options := Options{DebugDirs: []string{userDir}}
		for _, location := range locations {
			install(t, testprog.ReadFile(t, debugFile), location)
			sameNames(t, program, original, options)

			install(t, testprog.ReadFile(t, otherBuild), location)
			m := open(t, program, options)
			for _, calls := range m.Name(randomCode(t, program, 100)) {
				if len(calls) > 0 {
					t.Fatalf("another build's debug file at %s gave %v", location, calls)
				}
			}
			wantWarning(t, m.Warnings(), "from another build")
			must(t, os.Remove(location))
		}
	}
}

func TestMiniDebugInfo(t *testing.T) {
	original := shapes(t, "gcc")
	program, debugFile := stripped(t, original)
	tool(t, "", "objcopy", "--strip-debug", debugFile)
	for _, flag := range []string{"--check=none", "--check=crc32", "--check=sha256", "--block-size=1001"} {
		packed := tool(t, "", "xz", "--stdout", "-0", flag, debugFile)
		if data, err := unpackXZ([]byte(packed)); err != nil || !bytes.Equal(data, testprog.ReadFile(t, debugFile)) {
			t.Errorf("%s: %d bytes, with error %v", flag, len(data), err)
		}
	}
	tool(t, "", "xz", debugFile)
	tool(t, "", "objcopy", "--add-section", ".gnu_debugdata="+debugFile+".xz", program)
	if got := nameOf(t, open(t, program, Options{}), "_ZN6shapes14wait_for_inputEl"); got.Function != "shapes::wait_for_input(long)" {
		t.Errorf("got %+v", got)
	}
}

func TestStrippedModuleSaysHowToGetSymbols(t *testing.T) {
	program, _ := stripped(t, shapes(t, "gcc"))
	id := open(t, program, Options{}).BuildID()
	p := testprog.Start(t, program)
	p.AwaitBlocked(1)
	if frame := testprog.Dump(t, p.PID).Threads[0].Frames[1]; frame.Function != "" || frame.BuildID != id {
		t.Errorf("the stripped frame is %+v", frame)
	}
	result := testprog.Fpstack(t, p.PID)
	if text := result.Stdout + result.Stderr; !strings.Contains(text, "shapes+0x") || strings.Count(text, "--debug-dir") != 1 {
		t.Error(text)
	}
}

func TestDebuginfod(t *testing.T) {
	testprog.Slow(t)
	// The server's files have been through dwz, so two must be fetched.
	dir, original := copyOf(t, shapes(t, "gcc"))
	install(t, testprog.ReadFile(t, original), dir, "twin")
	tool(t, dir, "dwz", "-m", "shared", "-M", "/nonexistent/shared", original, "twin")
	program, _ := stripped(t, original)
	id := open(t, program, Options{}).BuildID()

	// The server cannot be told to listen on loopback alone, so it gets a network that has nothing else.
	const url = "http://127.0.0.1:8002"
	s := &stage{t, testprog.TempDir(t)}
	pid := s.start("--net", fmt.Sprintf("%s link set lo up; %s -d :memory: -F %s >log 2>&1 & exec %s",
		testprog.Need(t, "ip"), testprog.Need(t, "debuginfod"), dir, program))
	inside := func(command ...string) testprog.Result {
		options := []string{"--target", fmt.Sprint(pid), "--user", "--net", "--preserve-credentials", "env", "no_proxy=127.0.0.1"}
		return testprog.Run(t, testprog.Command(testprog.Need(t, "nsenter"), append(options, command...)...))
	}
	for _, id := range []string{id, open(t, dir+"/shared", Options{}).BuildID()} {
		testprog.Eventually(t, "the server has scanned its files", func() bool {
			return inside(testprog.Need(t, "curl"), "-fso", "/dev/null", url+"/buildid/"+id+"/debuginfo").Status == 0
		})
	}
	dump := func(url string) (progress string) {
		result := inside("DEBUGINFOD_URLS="+url, "XDG_CACHE_HOME="+s.dir, testprog.Binary(t), fmt.Sprint(pid))
		if !strings.Contains(result.Stdout, "Reader::next") || !strings.Contains(result.Stdout, "shapes.cc:") {
			t.Fatalf("%+v", result)
		}
		return result.Stderr
	}
	if progress := dump(url); strings.Count(progress, "downloading the debug file of shapes") != 2 {
		t.Errorf("progress: %q", progress)
	}
	if len(testprog.ReadFile(t, filepath.Join(s.dir, "debuginfod_client", id, "debuginfo"))) == 0 {
		t.Error("the cache has no file")
	}
	if progress := dump("http://127.0.0.1:8003"); progress != "" { // where nothing listens
		t.Errorf("with a full cache: %q", progress)
	}
}

func TestDebuginfodFailures(t *testing.T) {
	testprog.Slow(t)
	program, debugFile := stripped(t, shapes(t, "gcc"))
	another, otherDebugFile := stripped(t, shapes(t, "clang"))
	sound := testprog.ReadFile(t, debugFile)
	for _, c := range []struct {
		name, setting string
		serve         http.HandlerFunc
		warning       string
		requests      int32 // for two modules, in each of two runs
	}{
		{"not found", "", http.NotFound, "", 2},
		{"broken", "", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }, "503", 2},
		{"silent", "DEBUGINFOD_TIMEOUT", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, "sent nothing for 1s", 0},
		{"too large", "DEBUGINFOD_MAXSIZE", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(sound) }, "over 1 bytes", 4},
		{"cut short", "", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(len(sound)+1))
			_, _ = w.Write(sound)
		}, "no debug file from debuginfod", 2},
		{"another file", "", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, otherDebugFile) }, "something other", 3},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("no_proxy", "127.0.0.1")
			t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
			if c.setting != "" {
				t.Setenv(c.setting, "1")
			}
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { requests.Add(1); c.serve(w, r) }))
			defer server.Close()
			for range min(2, 1+c.requests) {
				askForBoth(t, server.URL, program, another, c.warning)
			}
			if c.requests > 0 && requests.Load() != c.requests {
				t.Errorf("%d requests, not %d", requests.Load(), c.requests)
			}
		})
	}
}

// Go reads SSL_CERT_FILE once, so this runs the binary, with no other program in reach.
func TestDebuginfodOverHTTPS(t *testing.T) {
	program, debugFile := stripped(t, shapes(t, "gcc"))
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, debugFile) }))
	defer server.Close()
	s := &stage{t, testprog.TempDir(t)}
	authority := install(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), s.dir, "ca.pem")
	cmd := testprog.Command(testprog.Binary(t), fmt.Sprint(s.start("--mount", "exec "+program)))
	cmd.Env = []string{"DEBUGINFOD_URLS=" + server.URL, "SSL_CERT_FILE=" + authority, "XDG_CACHE_HOME=" + s.dir}
	if result := testprog.Run(t, cmd); !strings.Contains(result.Stdout, "shapes.cc:") {
		t.Errorf("%+v", result)
	}
}

func TestHintSaysWhatToSetOnFedora(t *testing.T) {
	program, _ := stripped(t, shapes(t, "gcc"))
	m := open(t, program, Options{Debuginfod: strings.Fields("ima:enforcing https://debuginfod.test/ ima:ignore")})
	if hint := m.Hint(); !strings.Contains(hint, "set DEBUGINFOD_URLS='https://debuginfod.test/'") {
		t.Errorf("the hint is %q", hint)
	}
}

func TestOfflineUsesOnlyTheCache(t *testing.T) {
	program, debugFile := stripped(t, shapes(t, "gcc"))
	t.Setenv("no_proxy", "127.0.0.1")
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, debugFile) }))
	defer server.Close()
	for i, offline := range []bool{true, false, true} {
		m := open(t, program, Options{Debuginfod: []string{server.URL}, Offline: offline, NoLines: true})
		if calls := m.Name([]uint64{m.Entry()})[0]; (len(calls) > 0) != (i > 0) {
			t.Errorf("run %d gives %v", i, calls)
		}
	}
}

// askForBoth checks that the first of two programs gets no names.
func askForBoth(t *testing.T, url, first, second, warning string) {
	cache := NewCache(Options{Debuginfod: []string{url}})
	defer cache.Close()
	for _, program := range []string{first, second} {
		m, err := cache.Open(program, "")
		must(t, err)
		calls := m.Name([]uint64{m.Entry()})[0]
		if program != first {
			continue
		}
		if wantWarning(t, m.Warnings(), warning); len(calls) > 0 || (warning == "" && len(m.Warnings()) > 0) {
			t.Errorf("got %v, with warnings %q", calls, m.Warnings())
		}
	}
}
