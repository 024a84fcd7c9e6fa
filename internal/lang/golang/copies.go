package golang

import (
	"bytes"
	"fmt"
	"path"
	"slices"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// maxImages bounds the Go files of one process.
const maxImages = 256

// copies is all the Go of a process. The program and each c-shared library have
// a runtime of their own, while a plugin runs on the program's.
type copies struct {
	lang.Base
	target   *lang.Process
	runtimes []*Runtime
	searched vmem.Map // the mappings when images were last looked for
	images   []*symbols.Image
}

// Detect implements [lang.Detector].
func Detect(p *lang.Process) lang.Runtime {
	c := &copies{target: p}
	c.search()
	if len(c.runtimes) == 0 {
		return nil
	}
	return c
}

// search looks for Go in what has been mapped since it last did.
func (c *copies) search() {
	space := c.target.Space
	mappings := space.Map()
	if len(mappings) == 0 || len(c.searched) > 0 && &c.searched[0] == &mappings[0] {
		return
	}
	c.searched = mappings
	c.consider(space.Main())
	// Opening every library would slow every dump. Go's allocator starts by reserving a large range.
	const reservation, smallestText = 128 << 20, 256 << 10
	if len(c.runtimes) == 0 && !slices.ContainsFunc(mappings, func(m vmem.Mapping) bool {
		return m.Perm&(vmem.Read|vmem.Write) == 0 && m.End-m.Start >= reservation
	}) {
		return
	}
	for _, m := range mappings {
		if m.Perm&vmem.Exec != 0 && m.Path != "" && m.End-m.Start >= smallestText {
			c.consider(space.Find(m.Start))
		}
	}
}

func (c *copies) consider(image *symbols.Image) {
	if image == nil || slices.Contains(c.images, image) {
		return
	}
	var version string
	var plugin bool
	if elfview.Guard(func() {
		info := buildInfo(c.target.Space, image)
		version, plugin = buildVersion(info), bytes.Contains(info, []byte("\nbuild\t-buildmode=plugin\n"))
	}) != nil || version == "" {
		return
	}
	const consequence = "its frames are read as native code, and goroutines are not listed"
	if len(c.images) == maxImages {
		c.target.Warn(fmt.Sprintf("only the first %d files are read as Go; for any other, %s", maxImages, consequence))
		return
	}
	c.images = append(c.images, image)
	switch minor := minorVersion(version); {
	case minor < oldestMinor || minor > newestMinor:
		c.target.Warn(fmt.Sprintf("%s was built with %s, and only Go 1.%d to 1.%d are known: %s", image.Path, version, oldestMinor, newestMinor, consequence))
	case !plugin:
		r := newRuntime(c.target, image, minor)
		if len(c.runtimes) > 0 { // its goroutines have the same IDs as the first one's
			r.kind = stack.TaskKind(path.Base(image.Path)+" ") + stack.KindGoroutine
		}
		c.runtimes = append(c.runtimes, r)
	case len(c.runtimes) > 0:
		c.runtimes[0].plugins = append(c.runtimes[0].plugins, &lazyModule{goFile: newGoFile(c.target, image)})
	}
}

// Prepare implements [lang.Runtime].
func (c *copies) Prepare(tid int) {
	c.search()
	for _, r := range c.runtimes {
		r.Prepare(tid)
	}
}

// Capture implements [lang.Runtime].
func (c *copies) Capture(tid int, set *regs.Set, into *vmem.Snapshot) {
	for _, r := range c.runtimes {
		r.Capture(tid, set, into)
	}
}

// Stepper implements [lang.Runtime].
func (c *copies) Stepper() unwind.Stepper { return c }

// Step implements [unwind.Stepper].
func (c *copies) Step(cursor *unwind.Cursor) unwind.Verdict {
	if cursor.Depth() == 0 {
		c.search()
		for _, r := range c.runtimes {
			r.walk = walkState{}
		}
	}
	for _, r := range c.runtimes {
		if verdict := r.Step(cursor); verdict != unwind.NotMine {
			return verdict
		}
	}
	return unwind.NotMine
}

// Frames implements [lang.Runtime].
func (c *copies) Frames(t *lang.Thread) {
	for _, r := range c.runtimes {
		r.Frames(t)
	}
}

// Values implements [lang.Runtime].
func (c *copies) Values(t *lang.Thread, f *lang.Frame, calls []stack.Frame, _ lang.Wanted) {
	for _, r := range c.runtimes {
		r.Values(t, f, calls)
	}
}

// Describe implements [lang.Runtime].
func (c *copies) Describe(p *snapshot.Process) {
	for _, r := range c.runtimes {
		r.Describe(p)
	}
}
