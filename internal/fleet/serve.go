package fleet

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/report/pprof"
	"github.com/fpstack/fpstack/internal/stack"
)

const (
	defaultSeconds, mostSeconds = 30, 300
	mostScrapes                 = 4
	mostConnections             = 32
)

// A Server answers /debug/pprof/profile with the samples that it is given meanwhile.
type Server struct {
	Addr net.Addr

	http    http.Server
	lock    sync.Mutex
	scrapes map[*scrape]bool
}

// A scrape is a request that is collecting samples.
type scrape struct {
	length time.Duration
	start  time.Time // zero until it has begun
	sum    report.Merger
	done   chan *stack.Profile
}

// Listen starts a server. An address that is only a port means the loopback one.
func Listen(address string) (*Server, error) {
	if _, err := strconv.Atoi(strings.TrimPrefix(address, ":")); err == nil {
		address = "127.0.0.1:" + strings.TrimPrefix(address, ":")
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, rootCause(err))
	}
	s := &Server{Addr: listener.Addr(), scrapes: map[*scrape]bool{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /debug/pprof/profile", s.serveProfile)
	const patience = 10 * time.Second
	s.http = http.Server{
		Handler: mux, MaxHeaderBytes: 8 << 10, ReadHeaderTimeout: patience, IdleTimeout: patience,
		WriteTimeout: mostSeconds*time.Second + 3*patience, ErrorLog: log.New(io.Discard, "", 0),
	}
	go func() { _ = s.http.Serve(netutil.LimitListener(listener, mostConnections)) }() // it ends with Close
	return s, nil
}

// Close ends the server and its requests.
func (s *Server) Close() { _ = s.http.Close() }

func (s *Server) serveProfile(w http.ResponseWriter, r *http.Request) {
	seconds, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("seconds"), strconv.Itoa(defaultSeconds)))
	if err != nil || seconds < 1 || seconds > mostSeconds {
		http.Error(w, fmt.Sprintf("seconds must be from 1 to %d", mostSeconds), http.StatusBadRequest)
		return
	}
	if !s.meantForUs(r.Host) {
		http.Error(w, "this server is on loopback; ask for it by its address, or as localhost", http.StatusForbidden)
		return
	}
	request := &scrape{length: time.Duration(seconds) * time.Second, done: make(chan *stack.Profile, 1)}
	if !s.admit(request) {
		http.Error(w, fmt.Sprintf("%d profiles are being taken already", mostScrapes), http.StatusTooManyRequests)
		return
	}
	defer s.dismiss(request)
	select {
	case <-r.Context().Done():
	case p := <-request.done:
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_ = pprof.Write(w, p) // the client has gone
	}
}

// meantForUs keeps a web page from reading a loopback server by pointing its own name at that address.
func (s *Server) meantForUs(host string) bool {
	if !s.Addr.(*net.TCPAddr).IP.IsLoopback() {
		return true
	}
	name := (&url.URL{Host: host}).Hostname()
	return name == "localhost" || net.ParseIP(name) != nil
}

func (s *Server) admit(request *scrape) bool {
	s.lock.Lock()
	defer s.lock.Unlock()
	if len(s.scrapes) < mostScrapes {
		s.scrapes[request] = true
	}
	return s.scrapes[request]
}

func (s *Server) dismiss(request *scrape) {
	s.lock.Lock()
	defer s.lock.Unlock()
	delete(s.scrapes, request)
}

// Due reports whether a request is to begin or to end, and so needs a call of Give.
func (s *Server) Due(now time.Time) bool {
	s.lock.Lock()
	defer s.lock.Unlock()
	for request := range s.scrapes {
		if now.Sub(request.start) >= request.length {
			return true
		}
	}
	return false
}

// Give hands over the samples since its last call.
func (s *Server) Give(fresh *stack.Profile, now time.Time) {
	s.lock.Lock()
	defer s.lock.Unlock()
	for request := range s.scrapes {
		if request.start.IsZero() {
			request.start = now
			continue
		}
		_ = request.sum.Add(Public(fresh)) // they all measure the same
		if now.Sub(request.start) >= request.length {
			p := Public(request.sum.Profile())
			p.Start, p.Duration = request.start, now.Sub(request.start)
			request.done <- p
			delete(s.scrapes, request)
		}
	}
}
