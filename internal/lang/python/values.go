package python

import (
	"fmt"
	"iter"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
)

const (
	maxShownText  = 80 // characters of a str or bytes
	maxShownItems = 8  // of a container
	maxShownDepth = 2  // of containers in containers
	maxShownValue = 240
	// These bound the objects that are read for one thread: if it is kept waiting, and if not.
	maxHeldObjects, maxObjects = 1 << 12, 1 << 17
)

// values is the variables of one frame, in words.
type values struct{ args, locals []stack.Variable }

func (h *heap) valuesOf(frames []frame, want lang.Wanted, stopped bool) []values {
	p := printer{heap: h, objects: maxObjects}
	if stopped {
		p.objects = maxHeldObjects
	}
	h.effort = maxEffort
	all := make([]values, len(frames))
	for i := range frames {
		if p.objects < 0 {
			all[i].locals = []stack.Variable{{Name: printable.Ellipsis, Missing: "too many to read"}}
			continue
		}
		for v, o := range h.variables(&frames[i]) {
			switch {
			case v.argument && want.Args:
				all[i].args = append(all[i].args, p.variable(v.name, o))
			case !v.argument && want.Locals:
				all[i].locals = append(all[i].locals, p.variable(v.name, o))
			}
		}
	}
	return all
}

// A printer writes values much as repr does, but runs none of the program's code.
type printer struct {
	*heap
	objects int // how many more may be read
}

func (p *printer) variable(name string, o object) stack.Variable {
	return stack.Variable{Name: name, Type: o.class.shortName(), Value: printable.Cut(p.repr(o, 0), maxShownValue)}
}

func (p *printer) repr(o object, depth int) string {
	p.objects--
	text, ok := "", false
	switch {
	case !o.exists():
		return "?"
	case o.is("NoneType"):
		return "None"
	case o.is("bool") && p.isTrue(o):
		return "True"
	case o.is("bool"):
		return "False"
	case o.has(isInt):
		text, ok = p.integer(o)
	case o.as("float") != nil && !o.as("float").isDefinedInPython():
		text, ok = p.float(o)
	case o.has(isList | isTuple | isDict), o.isSetOfItems():
		text, ok = p.container(o, depth), true
	case o.is("function"):
		text, ok = "<function "+p.str(p.field(o, p.function.qualifiedName).addr)+">", true
	case o.is("module"):
		text, ok = "<module "+quote(p.str(p.attribute(o, "__name__").addr))+">", true
	case o.has(isType) && p.classAt(o.addr) != nil:
		text, ok = "<class "+quote(p.classAt(o.addr).name)+">", true
	default:
		text, ok = p.textOrBytes(o)
	}
	if !ok {
		return fmt.Sprintf("<%s at %#x>", o.class.shortName(), o.addr)
	}
	return text
}

func (c *class) isDefinedInPython() bool { return c.flags&heapType != 0 }

func (p *printer) integer(o object) (string, bool) {
	const mostDigits = 8 // 72 decimal ones
	negative, count, addr, ok := p.digits(o)
	if count > mostDigits {
		return fmt.Sprintf("<int of about %d bits>", 30*count), true
	}
	data, read := p.View(addr, 4*count)
	if !ok || !read {
		return "", false
	}
	value := new(big.Int)
	for i := count; i > 0; i-- {
		value.Lsh(value, 30).Add(value, big.NewInt(int64(data.Uint32(4*i-4))))
	}
	if negative {
		value.Neg(value)
	}
	return value.String(), true
}

func (p *printer) float(o object) (string, bool) {
	bits, ok := p.Word(o.addr + p.head)
	value := math.Float64frombits(bits)
	if size := math.Abs(value); size != 0 && !(size >= 1e-4 && size < 1e16) {
		return strings.TrimPrefix(strings.ToLower(strconv.FormatFloat(value, 'e', -1, 64)), "+"), ok
	}
	text := strconv.FormatFloat(value, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text, ok
}

func (p *printer) textOrBytes(o object) (string, bool) {
	if text, ok := p.rawText(o.addr, maxShownText); ok {
		cut := text.cut
		text.cut = false
		return quote(text.String()) + mark(cut), true
	}
	if o.is("bytearray") {
		size, _ := p.Word(o.addr + p.head)
		start, _ := p.Word(o.addr + p.head + 24)
		data, ok := p.View(start, min(size, maxShownText))
		return "bytearray(" + quoteBytes(data.Data) + mark(size > maxShownText) + ")", ok
	}
	data, size := p.rawBytes(o.addr, maxShownText)
	return quoteBytes(data) + mark(size > maxShownText), o.is("bytes")
}

func mark(cut bool) string {
	if cut {
		return printable.Ellipsis
	}
	return ""
}

var escapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

func quote(text string) string { return "'" + printable.Text(escapes.Replace(text)) + "'" }

func quoteBytes(data []byte) string {
	var out strings.Builder
	for _, b := range []byte(escapes.Replace(string(data))) {
		if b < ' ' || b > '~' {
			fmt.Fprintf(&out, `\x%02x`, b)
		} else {
			out.WriteByte(b)
		}
	}
	return "b'" + out.String() + "'"
}

func (p *printer) container(o object, depth int) string {
	length, parts := p.length(o), []string{}
	if depth < maxShownDepth && p.objects > 0 {
		for part := range p.parts(o, depth+1) {
			parts = append(parts, part)
			if len(parts) == maxShownItems {
				break
			}
		}
	}
	if shown := uint64(len(parts)); shown < length {
		parts = append(parts, fmt.Sprintf("%s %d more", printable.Ellipsis, length-shown))
	} else if shown == 1 && o.has(isTuple) {
		parts[0] += ","
	}
	inside := strings.Join(parts, ", ")
	switch {
	case o.has(isList):
		return "[" + inside + "]"
	case o.has(isTuple):
		return "(" + inside + ")"
	case o.isSetOfItems() && length == 0:
		return o.class.name + "()"
	case o.is("frozenset"):
		return "frozenset({" + inside + "})"
	}
	return "{" + inside + "}"
}

func (p *printer) parts(o object, depth int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for key, value := range p.entries(o) {
			if !yield(p.repr(p.at(key), depth) + ": " + p.repr(p.at(value), depth)) {
				return
			}
		}
		for item := range p.items(o) {
			if !yield(p.repr(p.at(item), depth)) {
				return
			}
		}
	}
}
