package ruby

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/stack"
)

// readScopes reads the variables of a context's frames, by their environments. The thread must
// be held: values change all the time. This is the one part of a capture that allocates.
func (r *runtime) readScopes(c context) {
	if !r.process.Wanted.Args && !r.process.Wanted.Locals {
		return
	}
	r.scopes = map[uint64]*interp.Scope{}
	p := printer{heap: heap{vm: r.vm, Reader: remote.NewPages(r.process.Memory, r.process.Arch).Reader}, left: interp.ShownValues}
	frames, _ := r.framesNow(c.addr)
	for _, f := range frames {
		if !f.is(magicCFunc) {
			r.scopes[f.env] = p.scope(f)
		}
	}
}

// Values implements [lang.Runtime].
func (r *runtime) Values(_ *lang.Thread, f *lang.Frame, calls []stack.Frame, want lang.Wanted) {
	if scope := r.scopes[f.Record]; scope != nil && len(calls) == 1 && calls[0].Lang == stack.Ruby {
		scope.Fill(&calls[0], want)
	}
}

// A printer writes values much as inspect does, but runs none of the program's code.
type printer struct {
	heap
	left int // how many more values may be read
}

// scope reads the variables that lie just below the end of an environment.
func (p *printer) scope(f frame) *interp.Scope {
	scope := new(interp.Scope)
	body, _ := p.Word(f.iseq + iseqBody)
	names, _ := p.Word(body + p.bodyLines + bodyLocalNames)
	count, _ := p.Uint32(body + p.bodyLocalCount)
	arguments, _ := p.Uint32(body + bodyParameters)
	for i := range uint64(count) {
		p.left--
		if p.left < 0 {
			scope.Add(interp.TooMany, false)
			break
		}
		id, _ := p.Word(names + 8*i)
		name, named := p.idName(id) // the compiler's own variables have no names
		value, ok := p.Word(f.env - envBelow - 8*(uint64(count)-i))
		if named && ok {
			class, text := p.inspect(value, true)
			scope.Add(stack.Variable{Name: name, Type: class, Value: text}, i < uint64(arguments))
		}
	}
	return scope
}

func (p *printer) inspect(value uint64, outermost bool) (class, text string) {
	const staticSymbol, isTrue = 0x0c, 0x14
	switch {
	case value&1 == 1:
		return "Integer", strconv.FormatInt(int64(value)>>1, 10)
	case value&3 == 2:
		return "Float", formatFloat(flonum(value))
	case value == 0:
		return "FalseClass", "false"
	case value == isTrue:
		return "TrueClass", "true"
	case value == p.null:
		return "NilClass", "nil"
	case value&0xff == staticSymbol:
		name, _ := p.idName(value >> 8)
		return "Symbol", ":" + printable.Cut(name, interp.ShownText)
	}
	object, ok := p.Struct(value, objectSize)
	if !ok || !isObject(value) {
		return "", "?"
	}
	class, _ = strings.CutSuffix(p.qualifier(object.Word(objectClass)), "#")
	switch object.Word(0) & typeMask {
	case tString:
		content, _ := p.text(value)
		return class, interp.Quote(content)
	case tSymbol:
		name, _ := p.text(object.Word(symbolName))
		return "Symbol", ":" + printable.Cut(name, interp.ShownText)
	case tFloat:
		return class, formatFloat(math.Float64frombits(object.Word(floatValue)))
	case tArray:
		return class, p.array(value, outermost)
	case tClass, tModule:
		if name, named := strings.CutSuffix(p.qualifier(value), "#"); named {
			return "", name
		}
		class = ""
	}
	return class, fmt.Sprintf("#<%s:%#x>", cmp.Or(class, "?"), value)
}

// flonum unpacks a Float that is held in the value itself: rotated, and less two bits of its exponent.
func flonum(value uint64) float64 {
	if value == 1<<63|2 {
		return 0
	}
	return math.Float64frombits(bits.RotateLeft64(2-value>>63|value&^3, -3))
}

func formatFloat(value float64) string {
	text := strconv.FormatFloat(value, 'g', -1, 64)
	if !strings.ContainsAny(text, ".eIN") {
		text += ".0"
	}
	return text
}

func (p *printer) array(value uint64, outermost bool) string {
	start, size := p.elements(value)
	var parts []string
	for i := uint64(0); outermost && i < min(size, interp.ShownItems); i++ {
		p.left--
		element, ok := p.Word(start + 8*i)
		if !ok {
			break
		}
		_, text := p.inspect(element, false)
		parts = append(parts, text)
	}
	if more := size - uint64(len(parts)); more > 0 {
		parts = append(parts, fmt.Sprintf("%s %d more", printable.Ellipsis, more))
	}
	return "[" + strings.Join(parts, ", ") + "]"
}
