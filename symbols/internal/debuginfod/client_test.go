package debuginfod

import (
	"encoding/pem"
	"errors"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/testprog"
)

func TestEnvironmentMeansWhatItDoesToElfutils(t *testing.T) {
	t.Setenv("DEBUGINFOD_TIMEOUT", "-1")
	t.Setenv("DEBUGINFOD_MAXTIME", "7")
	t.Setenv("DEBUGINFOD_MAXSIZE", "0")
	var said []string
	c := New(strings.Fields("a.test:8002 ima:enforcing https://b.test ima:ignore https://c.test"), func(line string) { said = append(said, line) })
	if !slices.Equal(c.servers, []string{"http://a.test:8002", "https://c.test"}) || len(said) != 1 || !strings.Contains(said[0], "b.test") {
		t.Errorf("the servers are %q, and it said %q", c.servers, said)
	}
	if c.silence != math.MaxInt64 || c.total != 7*time.Second || c.maxSize != math.MaxInt64 {
		t.Errorf("the limits are %v, %v and %d", c.silence, c.total, c.maxSize)
	}
}

func TestPasswordReachesOnlyTheServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "sesame" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = w.Write([]byte("content"))
	}))
	defer server.Close()
	url := strings.Replace(server.URL, "//", "//me:sesame@", 1)
	withEachClient(t, func(t *testing.T, _ string) {
		if cmd, err := transfer(url); err != nil || strings.Contains(cmd.String(), "sesame") {
			t.Errorf("the command is %v, with error %v", cmd, err)
		}
		if err := fetch(url); err != nil {
			t.Error(err)
		}
	})
}

// withEachClient runs a test with only curl at hand, and with only wget, each with an empty cache.
func withEachClient(t *testing.T, test func(t *testing.T, client string)) {
	for _, client := range []string{"curl", "wget"} {
		t.Run(client, func(t *testing.T) {
			bin := t.TempDir()
			if err := os.Symlink(testprog.Need(t, client), filepath.Join(bin, client)); err != nil {
				t.Fatal(err)
			}
			t.Setenv("PATH", bin)
			t.Setenv("no_proxy", "127.0.0.1")
			t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
			test(t, client)
		})
	}
}

const someID = "abcd"

// fetch asks a server for a file, which should hold "content".
func fetch(url string) error {
	c := New([]string{url}, nil)
	defer c.Close()
	return c.Fetch(someID, "", func(path string) bool {
		data, _ := os.ReadFile(path)
		return string(data) == "content"
	})
}

func write(t *testing.T, text string, path ...string) string {
	t.Helper()
	to := filepath.Join(path...)
	if err := errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), os.WriteFile(to, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return to
}

func TestHTTPSNeedsATrustedCertificate(t *testing.T) {
	files := http.NewServeMux()
	files.HandleFunc(location(someID), func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("content")) })
	server := httptest.NewUnstartedServer(files)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	withEachClient(t, func(t *testing.T, _ string) {
		if err := fetch(server.URL); err == nil || !strings.Contains(err.Error(), "certificate") || strings.Contains(err.Error(), "insecure") {
			t.Errorf("with an unknown certificate: %v", err)
		}
		certificate := write(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})), t.TempDir(), "pem")
		t.Setenv("CURL_CA_BUNDLE", certificate)
		t.Setenv("WGETRC", write(t, "ca_certificate = "+certificate+"\nhsts = off\n", t.TempDir(), "wgetrc"))
		if err := fetch(server.URL + "/"); err != nil {
			t.Error(err)
		}
		t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
		if err := fetch(strings.Replace(server.URL, "//", "//me:sesame@", 1) + "/elsewhere"); !errors.Is(err, ErrNotFound) {
			t.Errorf("for a file that it lacks: %v", err)
		}
	})
}

func TestHeadersReachOnlyTheServer(t *testing.T) {
	const secret = `Bearer "sesame"`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == secret {
			_, _ = w.Write([]byte("content"))
		}
	}))
	defer server.Close()
	t.Setenv("DEBUGINFOD_HEADERS_FILE", write(t, "X-First: 1\n  \nAuthorization: "+secret+"\n", t.TempDir(), "headers"))
	withEachClient(t, func(t *testing.T, client string) {
		if cmd, err := transfer(server.URL); err == nil && strings.Contains(cmd.String(), "sesame") {
			t.Errorf("the command is %v", cmd)
		}
		if err := fetch(server.URL); (client == "curl") != (err == nil) || err != nil && !strings.Contains(err.Error(), "needs curl") {
			t.Errorf("got %v", err)
		}
	})
}

func TestFileURL(t *testing.T) {
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	tree := t.TempDir()
	if err := fetch("file://" + tree); !errors.Is(err, ErrNotFound) {
		t.Errorf("in an empty tree: %v", err)
	}
	write(t, "content", tree, location(someID))
	if err := fetch("file://" + tree + "/"); err != nil {
		t.Error(err)
	}
}

func TestMisses(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { requests.Add(1); http.NotFound(w, r) }))
	defer server.Close()
	dir := t.TempDir()
	t.Setenv("DEBUGINFOD_CACHE_PATH", dir)
	t.Setenv("no_proxy", "127.0.0.1")
	miss := func(want int32) {
		t.Helper()
		if err := fetch(server.URL); !errors.Is(err, ErrNotFound) || requests.Load() != want {
			t.Errorf("%d requests, not %d; error %v", requests.Load(), want, err)
		}
	}
	miss(1)
	miss(1)
	write(t, "0\n", dir, "cache_miss_s")
	miss(2)
	theirs := write(t, "what another program fetched", dir, someID, cachedName)
	miss(3)
	if data, _ := os.ReadFile(theirs); len(data) == 0 {
		t.Error("a miss has emptied a cached file")
	}
}
