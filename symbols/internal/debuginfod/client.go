// Package debuginfod fetches debug files by build ID, into the cache that
// elfutils' client and GDB use. It honours the same environment variables.
package debuginfod

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// missFor is how long the cache remembers that no server has a file.
const missFor = 10 * time.Minute

// ErrNotFound means that no server that can be reached has the file.
var ErrNotFound = errors.New("no server has it")

// A Client asks servers in turn. One that fails is not asked again.
type Client struct {
	servers  []string
	anyLost  bool // so a miss is not certain
	progress func(string)
	cache    string
	scratch  string // stands in for a cache that cannot be written

	silence, total time.Duration
	maxSize        int64
}

// New returns a Client. It tells progress, which may be nil, of each download.
func New(servers []string, progress func(string)) *Client {
	if progress == nil {
		progress = func(string) {}
	}
	return &Client{
		servers: usable(servers, progress), progress: progress, cache: cacheDir(),
		silence: time.Duration(setting("DEBUGINFOD_TIMEOUT", 10, int64(time.Second))),
		total:   time.Duration(setting("DEBUGINFOD_MAXTIME", 300, int64(time.Second))),
		maxSize: setting("DEBUGINFOD_MAXSIZE", 8<<30, 1),
	}
}

// usable returns the URLs among the words of DEBUGINFOD_URLS, where a tag sets the policy for those after it.
func usable(words []string, say func(string)) (urls []string) {
	signed := false
	for _, word := range words {
		switch {
		case strings.HasPrefix(word, "ima:"):
			signed = word == "ima:enforcing"
		case signed:
			say(withoutLogin(word) + " is not asked: ima:enforcing wants signatures checked, which fpstack cannot do")
		case !strings.Contains(word, "://"):
			urls = append(urls, "http://"+word)
		default:
			urls = append(urls, word)
		}
	}
	return urls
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

func cacheDir() string {
	if dir := os.Getenv("DEBUGINFOD_CACHE_PATH"); dir != "" {
		return dir
	}
	if home, err := os.UserHomeDir(); err == nil {
		old := filepath.Join(home, ".debuginfod_client_cache")
		if _, err := os.Stat(old); err == nil {
			return old
		}
	}
	if dir, err := os.UserCacheDir(); err == nil {
		return filepath.Join(dir, "debuginfod_client")
	}
	return ""
}

// Close removes what could not be cached.
func (c *Client) Close() error { return os.RemoveAll(c.scratch) }

// Fetch offers accept the path of the debug file with a build ID, from the cache or else from
// each server. Only a file that it accepts is cached. The label is for progress.
func (c *Client) Fetch(buildID, label string, accept func(path string) bool) error {
	if c.cache != "" {
		cached := filepath.Join(c.cache, buildID, "debuginfo")
		if info, err := os.Stat(cached); err == nil {
			if info.Size() == 0 && time.Since(info.ModTime()) < missFor {
				return ErrNotFound
			}
			if accept(cached) {
				return nil
			}
		}
	}
	if len(c.servers) == 0 {
		return ErrNotFound
	}
	dir, err := c.dirFor(buildID)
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
		_ = os.WriteFile(filepath.Join(dir, "debuginfo"), nil, 0o600) // an empty file records a miss
	}
	return cmp.Or(failure, ErrNotFound)
}

func (c *Client) dirFor(buildID string) (dir string, err error) {
	if dir = filepath.Join(c.cache, buildID); c.cache != "" && os.MkdirAll(dir, 0o700) == nil {
		return dir, nil
	}
	if c.scratch == "" {
		if c.scratch, err = os.MkdirTemp("", "fpstack-debuginfod"); err != nil {
			return "", err
		}
	}
	dir = filepath.Join(c.scratch, buildID)
	return dir, os.MkdirAll(dir, 0o700)
}

func (c *Client) fetchFrom(server, buildID, label, dir string, accept func(path string) bool) error {
	file, err := os.CreateTemp(dir, "debuginfo.")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	url := strings.TrimRight(server, "/") + "/buildid/" + buildID + "/debuginfo"
	what := "the debug file of " + label + " from " + withoutLogin(server)
	if err := errors.Join(c.download(url, what, file), file.Close()); err != nil {
		return err
	}
	if !accept(file.Name()) {
		return errors.New("it sent something else than the debug file with that build ID")
	}
	_ = os.Rename(file.Name(), filepath.Join(dir, "debuginfo")) // it is in use even if it cannot be kept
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
