// Package debuginfod fetches debug files by build ID, into the cache that
// elfutils' client and GDB use. It honours the same environment variables.
package debuginfod

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ErrNotFound means that no server that can be reached has the file.
var ErrNotFound = errors.New("no server has it")

// A Client asks servers in turn. One that fails is not asked again.
type Client struct {
	servers  []string
	trees    []string // directories that file: URLs name
	anyLost  bool     // so a miss is not certain
	progress func(string)
	cache    cache
	http     *http.Client // nil until the first request

	silence, total time.Duration
	maxSize        int64
}

// New returns a Client. It tells progress, which may be nil, of each download.
func New(servers []string, progress func(string)) *Client {
	if progress == nil {
		progress = func(string) {}
	}
	c := &Client{
		progress: progress, cache: cache{dir: cacheDir()},
		silence: time.Duration(setting("DEBUGINFOD_TIMEOUT", 90, int64(time.Second))),
		total:   time.Duration(setting("DEBUGINFOD_MAXTIME", 300, int64(time.Second))),
		maxSize: setting("DEBUGINFOD_MAXSIZE", 8<<30, 1),
	}
	urls, advice := Usable(servers)
	if advice != "" {
		progress(advice)
	}
	for _, url := range urls {
		if tree, ok := strings.CutPrefix(url, "file://"); ok {
			c.trees = append(c.trees, tree)
		} else {
			c.servers = append(c.servers, url)
		}
	}
	return c
}

// Usable returns the URLs among the words of DEBUGINFOD_URLS, where a tag sets the policy for those after it.
// If it leaves some out, the advice says why, and what to set.
func Usable(words []string) (urls []string, advice string) {
	var signed []string
	enforcing := false
	for _, word := range words {
		switch {
		case strings.HasPrefix(word, "ima:"):
			enforcing = word == "ima:enforcing"
		case enforcing:
			signed = append(signed, withoutLogin(word))
		case !strings.Contains(word, "://"):
			urls = append(urls, "http://"+word)
		default:
			urls = append(urls, word)
		}
	}
	if signed != nil {
		advice = "fpstack cannot check the signatures that ima:enforcing asks for; to download with only the build ID checked, " +
			"set DEBUGINFOD_URLS='" + strings.Join(signed, " ") + "'"
	}
	return urls, advice
}

// setting reads a limit, in multiples of unit. Zero or less means that there is none.
func setting(name string, otherwise, unit int64) int64 {
	switch value, err := strconv.ParseInt(os.Getenv(name), 10, 64); {
	case err != nil:
		return otherwise * unit
	case value <= 0 || value > math.MaxInt64/unit:
		return math.MaxInt64
	default:
		return value * unit
	}
}

// Close drops the connections, and removes what could not be cached.
func (c *Client) Close() error {
	if c.http != nil {
		c.http.CloseIdleConnections()
	}
	return os.RemoveAll(c.cache.scratch)
}

// Fetch offers accept the path of the debug file with a build ID, from the cache or else from
// each server. Only a file that it accepts is cached. The label is for progress.
func (c *Client) Fetch(buildID, label string, accept func(path string) bool) error {
	cached, missed := c.cache.find(buildID)
	if cached != "" && accept(cached) {
		return nil
	}
	for _, tree := range c.trees {
		if accept(tree + location(buildID)) {
			return nil
		}
	}
	if missed || len(c.servers) == 0 {
		return ErrNotFound
	}
	dir, err := c.cache.dirFor(buildID)
	if err != nil {
		return err
	}
	var failure error
	for _, server := range slices.Clone(c.servers) {
		err := c.fetchFrom(server, buildID, label, dir, accept)
		if err == nil {
			return nil
		}
		if !errors.Is(err, ErrNotFound) {
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", withoutLogin(server), err))
		}
		if errors.As(err, new(serverError)) {
			c.servers, c.anyLost = slices.DeleteFunc(c.servers, func(s string) bool { return s == server }), true
		}
	}
	if failure == nil && !c.anyLost {
		recordMiss(dir)
	}
	return cmp.Or(failure, ErrNotFound)
}

func location(buildID string) string { return "/buildid/" + buildID + "/debuginfo" }

func (c *Client) fetchFrom(server, buildID, label, dir string, accept func(path string) bool) error {
	file, err := os.CreateTemp(dir, cachedName+".")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	url := strings.TrimRight(server, "/") + location(buildID)
	what := "the debug file of " + label + " from " + withoutLogin(server)
	if err := errors.Join(c.download(url, what, file), file.Close()); err != nil {
		return err
	}
	if !accept(file.Name()) {
		return errors.New("it sent something other than the debug file with that build ID")
	}
	_ = os.Rename(file.Name(), filepath.Join(dir, cachedName)) // it is in use even if it cannot be kept
	return nil
}

// withoutLogin keeps a password out of reports.
func withoutLogin(url string) string {
	scheme, rest, found := strings.Cut(url, "://")
	if !found {
		scheme, rest = "http", url
	}
	host, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndexByte(host, '@'); at >= 0 {
		return scheme + "://" + rest[at+1:]
	}
	return url
}
