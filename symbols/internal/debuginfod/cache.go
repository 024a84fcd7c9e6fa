package debuginfod

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const cachedName = "debuginfo"

// A cache has a directory for each build ID. An empty file there records that no server had one.
type cache struct {
	dir     string // empty if the user has no home
	scratch string // stands in for one that cannot be written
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

// find returns the path of a cached file or, for lack of one, whether a miss is still remembered.
func (c *cache) find(buildID string) (path string, missed bool) {
	path = filepath.Join(c.dir, buildID, cachedName)
	switch info, err := os.Stat(path); {
	case c.dir == "" || err != nil:
		return "", false
	case info.Size() > 0:
		return path, false
	case time.Since(info.ModTime()).Abs().Seconds() < c.missSeconds():
		return "", true
	}
	_ = os.Remove(path) // if it stays, the servers are asked each time
	return "", false
}

// missSeconds is how long a miss is remembered, which a file in the cache can set.
func (c *cache) missSeconds() float64 {
	text, _ := os.ReadFile(filepath.Join(c.dir, "cache_miss_s"))
	if seconds, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return float64(seconds)
	}
	return 600
}

// recordMiss never empties a file that is there: another program may have just fetched and mapped it.
func recordMiss(dir string) {
	if file, err := os.OpenFile(filepath.Join(dir, cachedName), os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	}
}

// dirFor returns a directory to download into.
func (c *cache) dirFor(buildID string) (dir string, err error) {
	dir = filepath.Join(c.dir, buildID)
	if c.dir != "" && os.MkdirAll(dir, 0o700) == nil && unix.Access(dir, unix.W_OK) == nil {
		return dir, nil
	}
	if c.scratch == "" {
		c.scratch, err = os.MkdirTemp("", "fpstack-debuginfod")
		if err != nil {
			return "", err
		}
	}
	dir = filepath.Join(c.scratch, buildID)
	return dir, os.MkdirAll(dir, 0o700)
}
