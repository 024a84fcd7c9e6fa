package pprof

import (
	"cmp"
	"fmt"

	"github.com/fpstack/fpstack/internal/stack"
)

// A few bytes of a file can stand for much memory, so their numbers are limited.
const (
	maxRecords = 1 << 22 // strings, samples, comments, mappings, functions and locations, together
	maxFrames  = 1 << 25 // frames and values, over all samples
	maxDepth   = 1 << 22 // locations of one sample
	maxLines   = 1 << 22 // of all locations, each of which counts as at least one
	maxInlined = 1 << 12 // lines of one location
	maxText    = 1 << 32 // bytes of strings, each counted as often as a report goes through it
)

// A census counts the parts of a file without building them, so that a refusal takes no memory.
type census struct {
	decoder
	records, frames, lines int
}

func (c *census) profile(data message, outermost bool) {
	for f := range c.fields(data) {
		switch f.id {
		case profileSample:
			c.sample(f.data)
		case profileLocation:
			c.location(f.data)
		case profileComment:
			c.records += max(f.count()-1, 0)
		case profileWaits:
			if outermost {
				c.profile(f.data, false)
			}
		}
		c.records++
		c.atMost(c.records, maxRecords, "records")
	}
}

func (c *census) sample(m message) {
	depth := 0
	for f := range c.fields(m) {
		switch f.id {
		case sampleLocation:
			depth += f.count()
		case sampleValue:
			c.frames += f.count()
		}
	}
	c.frames += depth
	c.atMost(depth, maxDepth, "frames in one stack")
	c.atMost(c.frames, maxFrames, "frames")
}

func (c *census) location(m message) {
	lines := 0
	for f := range c.fields(m) {
		if f.id == locationLine {
			lines++
		}
	}
	c.lines += max(lines, 1)
	c.atMost(lines, maxInlined, "inlined calls at one address")
	c.atMost(c.lines, maxLines, "lines")
}

// A TooLarge is the error for a file that is past a limit, though it may be valid.
type TooLarge struct {
	limit int
	what  string
}

func (e *TooLarge) Error() string {
	return fmt.Sprintf("it has more than %d %s, the limit for a profile", e.limit, e.what)
}

func (d *decoder) atMost(count, limit int, what string) {
	if count > limit {
		d.fail(&TooLarge{limit, what})
	}
}

func (p *parser) countText(n int) {
	p.textBytes += n
	p.atMost(p.textBytes>>20, maxText>>20, "MiB of names, counted wherever they are used")
}

func (p *parser) countUse(l *stack.Location) {
	p.frames += len(l.Frames)
	p.atMost(p.frames, maxFrames, "frames")
	for i := range l.Frames {
		f := &l.Frames[i]
		p.countText(len(cmp.Or(f.Short, f.Function, f.Module)))
		p.detailBytes += details(f)
	}
}

func details(f *stack.Frame) int { return len(f.Function) + len(f.File) + len(f.Module) + len(f.Lang) }

// countDetails allows for a report going through each location once for each process that has it.
func (p *parser) countDetails() {
	once := 0
	for _, l := range p.locations {
		for i := range l.Frames {
			once += details(&l.Frames[i])
		}
	}
	p.countText(min(p.detailBytes, once*len(p.processes)))
}
