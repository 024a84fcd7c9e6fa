package debuginfod

import (
	"crypto/x509"
	"errors"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/fpstack/fpstack/internal/testprog"
)

func TestEnvironmentMeansWhatItDoesToElfutils(t *testing.T) {
	t.Setenv("DEBUGINFOD_TIMEOUT", "-1")
	t.Setenv("DEBUGINFOD_MAXTIME", "7")
	t.Setenv("DEBUGINFOD_MAXSIZE", "0")
	var said []string
	c := New(strings.Fields("a.test:8002 ima:enforcing https://b.test ima:ignore https://c.test"), func(line string) { said = append(said, line) })
	if !slices.Equal(c.servers, []string{"http://a.test:8002", "https://c.test"}) || len(said) != 1 || !strings.Contains(said[0], "set DEBUGINFOD_URLS='https://b.test'") {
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
	emptyCache(t)
	if err := fetch(url); err != nil {
		t.Error(err)
	}
	server.Close()
	for _, url := range []string{url, url + "%zz"} {
		emptyCache(t)
		if err := fetch(url); err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("got %v", err)
		}
	}
}

func emptyCache(t *testing.T) { t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir()) }

const someID = "abcd"

// fetch asks a server for a file, which should hold "content".
func fetch(url string) error { return fetchWith(New([]string{url}, nil)) }

func fetchWith(c *Client) error {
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
	emptyCache(t)
	if err := fetch(server.URL); err == nil || !strings.Contains(err.Error(), "certificate") || !strings.Contains(err.Error(), "SSL_CERT_FILE") {
		t.Errorf("with an unknown certificate: %v", err)
	}
	trusting := func(url string) error {
		emptyCache(t)
		c, roots := New([]string{url}, nil), x509.NewCertPool()
		roots.AddCert(server.Certificate())
		c.http = newHTTPClient(roots)
		return fetchWith(c)
	}
	if err := trusting(server.URL + "/"); err != nil {
		t.Error(err)
	}
	if err := trusting(strings.Replace(server.URL, "//", "//me:sesame@", 1) + "/elsewhere"); !errors.Is(err, ErrNotFound) {
		t.Errorf("for a file that it lacks: %v", err)
	}
}

// Go reads the system's certificates once, so this runs in a process of its own.
func TestEmptyContainerTrustsThePublicAuthorities(t *testing.T) {
	const nowhere = "/nonexistent"
	if os.Getenv("SSL_CERT_DIR") != nowhere {
		cmd := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "SSL_CERT_FILE="+nowhere, "SSL_CERT_DIR="+nowhere)
		testprog.Must(t, cmd)
		return
	}
	root := slices.Collect(bundle.Roots())[0]
	certificate, err := x509.ParseCertificate(root.Certificate)
	if err != nil {
		t.Fatal(err)
	}
	options := x509.VerifyOptions{CurrentTime: certificate.NotBefore}
	if _, err := certificate.Verify(options); err == nil {
		t.Fatal("the system's certificates are still in view")
	}
	options.Roots = trustedRoots()
	if _, err := certificate.Verify(options); err != nil {
		t.Error(err)
	}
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
	emptyCache(t)
	if err := fetch(server.URL); err != nil {
		t.Error(err)
	}
	redirecting := httptest.NewServer(http.RedirectHandler(server.URL, http.StatusFound))
	defer redirecting.Close()
	emptyCache(t)
	if err := fetch(redirecting.URL); err == nil || !strings.Contains(err.Error(), "something other") {
		t.Errorf("after a redirect to another server: %v", err)
	}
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
