package fleet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/fpstack/fpstack/internal/archive"
	"github.com/fpstack/fpstack/internal/report/pprof"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

const secret = "hunter2"

func sampleProfile(start time.Time) *stack.Profile {
	return &stack.Profile{
		Title: "shop", Mode: "cpu", Metrics: []stack.Metric{{Name: "samples", Unit: "count"}, {Name: "cpu", Unit: "nanoseconds"}},
		Period: time.Second / 5, Start: start, Duration: time.Minute, Notes: []string{"--password " + secret},
		Samples: []stack.Sample{{
			Stack: []*stack.Location{{Frames: []stack.Frame{{Function: "checkout", Lang: stack.Native}}}},
			Task:  &stack.Task{PID: 1, Command: "shop --password " + secret}, Values: []int64{1, 2e8},
		}},
	}
}

// checkPublic fails unless data is a profile with the stack, and nothing of the command line.
func checkPublic(t *testing.T, data io.Reader) {
	t.Helper()
	p, err := profile.Parse(data)
	if err != nil {
		t.Error(err)
	} else if text := p.String(); !strings.Contains(text, "checkout") || strings.Contains(text, secret) {
		t.Errorf("the profile is\n%s", text)
	}
}

// pusher has two unsent periods for a server.
func pusher(t *testing.T, handler http.HandlerFunc) (p *Pusher, said *[]string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Setenv("FPSTACK_PUSH_CREDENTIALS", "me:"+secret)
	u, _ := ParseURL(server.URL)
	said = new([]string)
	p = &Pusher{URL: u, Dir: t.TempDir(), Labels: map[string]string{"env": "prod", "hostname": "h"}, Say: func(line string) {
		if *said = append(*said, line); strings.Contains(line, secret) {
			t.Error(line)
		}
	}}
	w, err := archive.NewWriter(p.Dir, archive.Keep{}, p.Say)
	if err != nil {
		t.Fatal(err)
	}
	for _, start := range []time.Time{time.Unix(60, 0), time.Unix(120, 0)} {
		w.Save(archive.Name(archive.Unsent, start, ".pb.gz"), func(out io.Writer) error { return pprof.Write(out, sampleProfile(start)) })
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return p, said
}

func unsent(p *Pusher) int {
	entries, _, _ := archive.List(p.Dir)
	return len(entries)
}

func TestTheRequest(t *testing.T) {
	var queries []string
	p, _ := pusher(t, func(_ http.ResponseWriter, r *http.Request) {
		queries = append(queries, r.Method+" "+r.URL.Path+"?"+r.URL.RawQuery)
		file, _, err := r.FormFile("profile")
		if user, password, _ := r.BasicAuth(); err != nil || user != "me" || password != secret {
			t.Errorf("%v; the user is %q", err, user)
			return
		}
		checkPublic(t, file)
	})
	_, err := p.flush(t.Context())
	const first = "POST /ingest?aggregationType=sum&from=60000000000&name=shop%7Benv%3Dprod%2Chostname%3Dh%7D&sampleRate=5&spyName=fpstack&units=samples&until=120000000000"
	if err != nil || len(queries) != 2 || queries[0] != first || unsent(p) != 0 {
		t.Errorf("%v: %q", err, queries)
	}
}

func TestWhatIsKeptForLater(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer elsewhere.Close()
	for status, kept := range map[int]int{307: 2, 400: 0, 401: 2, 404: 2, 413: 0, 422: 0, 429: 2, 500: 2, 503: 2} {
		p, said := pusher(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", elsewhere.URL)
			w.Header().Set("Retry-After", "7")
			http.Error(w, secret, status)
		})
		pause, _ := p.flush(t.Context())
		_, _ = p.flush(t.Context())
		if unsent(p) != kept || len(*said) != 1 || status == 429 && pause != 7*time.Second {
			t.Errorf("%d: %d are kept, the pause is %v, and it said %q", status, unsent(p), pause, *said)
		}
	}
}

func TestAServerThatHangsOrIsDown(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var hangs atomic.Bool
	hangs.Store(true)
	p, said := pusher(t, func(_ http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); hangs.Load() {
			cancel()
			<-r.Context().Done()
		}
	})
	if _, err := p.flush(ctx); err == nil || unsent(p) != 2 {
		t.Errorf("after a hang: %v, with %d kept", err, unsent(p))
	}
	up := p.URL
	down := httptest.NewServer(nil)
	down.Close()
	p.URL, _ = ParseURL(down.URL)
	if _, err := p.flush(t.Context()); !errors.Is(err, syscall.ECONNREFUSED) || unsent(p) != 2 {
		t.Errorf("after a refusal: %v, with %d kept", err, unsent(p))
	}
	hangs.Store(false)
	p.URL = up
	if _, err := p.flush(t.Context()); err != nil || unsent(p) != 0 || len(*said) != 2 {
		t.Errorf("when it is back: %v, with %d kept; it said %q", err, unsent(p), *said)
	}
}

func TestBadArguments(t *testing.T) {
	for _, text := range []string{"pyroscope:4040", "http://me:" + secret + "@localhost", "ftp://localhost"} {
		if _, err := ParseURL(text); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%s: %v", text, err)
		}
	}
	for _, text := range []string{"env", "a-b=c", "a=b,c=d", "a=}", "__name__=x", "a=b\n"} {
		if _, _, err := ParseLabel(text); err == nil {
			t.Errorf("%q is taken for a label", text)
		}
	}
}

func TestServing(t *testing.T) {
	s, err := Listen("0")
	if err != nil || !strings.HasPrefix(s.Addr.String(), "127.0.0.1:") {
		t.Fatal(s, err)
	}
	defer s.Close()
	get := func(path, host string) (int, []byte) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.Addr.String()+path, nil)
		request.Host = host
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Error(err)
			return 0, nil
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return response.StatusCode, body
	}
	const path = "/debug/pprof/profile?seconds="
	var scrapes sync.WaitGroup
	for range mostScrapes {
		scrapes.Go(func() {
			_, body := get(path+"300", "localhost")
			checkPublic(t, bytes.NewReader(body))
		})
	}
	testprog.Eventually(t, "the requests have come", func() bool {
		s.lock.Lock()
		defer s.lock.Unlock()
		return len(s.scrapes) == mostScrapes
	})
	for _, c := range []struct {
		path, host string
		want       int
	}{{path + "1", "", 429}, {path + "301", "", 400}, {path + "x", "", 400}, {path + "1", "shop.example", 403}, {"/debug/pprof/cmdline", "", 404}} {
		if got, _ := get(c.path, c.host); got != c.want {
			t.Errorf("%+v: %d", c, got)
		}
	}
	now := time.Now()
	s.Give(sampleProfile(now), now)
	if s.Due(now.Add(time.Minute)) {
		t.Error("a request ends early")
	}
	s.Give(sampleProfile(now), now.Add(mostSeconds*time.Second))
	scrapes.Wait()
}
