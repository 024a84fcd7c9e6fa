package debuginfod

import (
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	for _, client := range []string{"curl", "wget"} {
		t.Run(client, func(t *testing.T) {
			bin := t.TempDir()
			if err := os.Symlink(testprog.Need(t, client), filepath.Join(bin, client)); err != nil {
				t.Fatal(err)
			}
			t.Setenv("PATH", bin)
			t.Setenv("no_proxy", "127.0.0.1")
			if cmd, err := transfer(url); err != nil || strings.Contains(cmd.String(), "sesame") {
				t.Errorf("the command is %v, with error %v", cmd, err)
			}
			var got strings.Builder
			if err := New(nil, nil).download(url, "", &got); err != nil || got.String() != "content" {
				t.Errorf("got %q and %v", got.String(), err)
			}
		})
	}
}
