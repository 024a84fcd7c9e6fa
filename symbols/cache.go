// Package symbols finds the ELF modules of a process or a core file, and turns
// addresses in them into functions, files, lines and inlined calls.
//
// An "addr" is an address in the target; a "vaddr" is the ELF file's own, which
// is addr minus [Image.Bias]. Start with [NewCache]; then [Cache.NewSpace] gives the
// modules of a process, and [Cache.Open] one file.
//
// Everything is read lazily, from mapped files, and nothing here is safe for concurrent use.
package symbols

import (
	"errors"
	"fmt"
	"io"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/symbols/internal/debuginfod"
)

// Options say where to look for files, and how much to read.
type Options struct {
	NoLines    bool         // name from symbol tables only
	DebugDirs  []string     // searched for debug files before /usr/lib/debug
	Sysroot    string       // a directory that stands for the target's root
	Exe        string       // a file that stands for the target's executable
	Debuginfod []string     // URLs of servers; Module.Name asks them, and waits
	Offline    bool         // ask no server, but take what their cache holds
	Progress   func(string) // if not nil, is told of each download, a line at a time
}

// A Cache holds the modules of any number of processes, each only once.
type Cache struct {
	options Options
	modules map[moduleKey]*Module
	roots   map[rootKey]*root
	servers *debuginfod.Client
	held    []io.Closer
}

// moduleKey is a build ID or, for lack of one, a file's identity.
// The size tells a stripped copy from its original.
type moduleKey struct {
	buildID    string
	dev, inode uint64
	size       int
}

// NewCache returns an empty Cache.
func NewCache(options Options) *Cache {
	return &Cache{options: options, modules: map[moduleKey]*Module{}, roots: map[rootKey]*root{}}
}

// Close unmaps every file. No Space, Module or byte slice from the Cache may be used afterwards.
func (c *Cache) Close() error {
	var err error
	for _, held := range c.held {
		err = errors.Join(err, held.Close())
	}
	*c = *NewCache(c.options)
	return err
}

// Open returns a module with no process. If buildID is not empty, the file at
// path (under Options.Sysroot) is used only if it has that ID; without such a
// file the module has just what its debug file gives. Either argument may be empty.
func (c *Cache) Open(path, buildID string) (*Module, error) {
	if buildID != "" && !validBuildID(buildID) {
		return nil, fmt.Errorf("%q is not a build ID", buildID)
	}
	at := location{c.sysroot(), path}
	f, err := c.openELF(at)
	if err == nil {
		if buildID == "" || f.buildID == buildID {
			return c.adopt(f, at), nil
		}
		_ = f.Close()
	}
	if buildID == "" {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	key := moduleKey{buildID: buildID}
	if c.modules[key] == nil {
		c.modules[key] = c.newModule(&elfview.File{}, buildID, at)
	}
	return c.modules[key], nil
}

// adopt returns the module of a file, which it takes over.
func (c *Cache) adopt(f *file, at location) *Module {
	key := moduleKey{buildID: f.buildID, size: len(f.Data)}
	if f.buildID == "" {
		key.dev, key.inode = f.mapped.Dev, f.mapped.Inode
	}
	if m := c.modules[key]; m != nil && m.intact() {
		_ = f.Close()
		return m
	}
	c.held = append(c.held, f)
	c.modules[key] = c.newModule(f.File, f.buildID, at)
	return c.modules[key]
}

// validBuildID keeps an ID from a saved profile from acting as a path or a URL.
func validBuildID(id string) bool {
	for _, c := range id {
		if (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return false
		}
	}
	return len(id) >= 4 && len(id) <= 128
}
