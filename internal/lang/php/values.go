package php

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/stack"
)

// readScopes reads the variables of the frames that have just been read. The thread must
// be held: values change all the time. This is the one part of a capture that allocates.
func (r *runtime) readScopes() {
	r.scopes = map[uint64]*interp.Scope{}
	p := printer{layout: r.layout, Reader: remote.NewPages(r.process.Memory, r.process.Arch).Reader, left: interp.ShownValues}
	for i := range r.reader.frames {
		if f := &r.reader.frames[i]; !f.builtin() {
			r.scopes[f.addr] = p.scope(f)
		}
	}
}

// Values implements [lang.Runtime].
func (r *runtime) Values(_ *lang.Thread, f *lang.Frame, calls []stack.Frame, want lang.Wanted) {
	if scope := r.scopes[f.Record]; scope != nil && len(calls) == 1 && calls[0].Lang == stack.PHP {
		scope.Fill(&calls[0], want)
	}
}

// A printer writes values, and runs none of the program's code.
type printer struct {
	*layout
	remote.Reader
	left int // how many more values may be read
}

// scope reads the variables that follow a frame.
func (p *printer) scope(f *frame) *interp.Scope {
	scope := new(interp.Scope)
	function, ok := p.Struct(f.function, p.file)
	if !ok {
		return scope
	}
	arguments := uint64(function.Uint32(functionArguments))
	if function.Uint32(functionFlags)&accVariadic != 0 {
		arguments++
	}
	for i := range uint64(function.Uint32(p.variableCount)) {
		p.left--
		if p.left < 0 {
			scope.Add(interp.TooMany, false)
			break
		}
		name, _ := p.Word(function.Word(p.variableNames) + 8*i)
		if kind, text := p.zval(f.addr + frameVariables + zvalSize*i); text != "" {
			scope.Add(stack.Variable{Name: "$" + p.text(name, maxText), Type: kind, Value: text}, i < arguments)
		}
	}
	return scope
}

func (p *printer) text(addr, limit uint64) string {
	size, _ := p.Word(addr + stringLength)
	data, _ := p.Bytes(addr+stringValue, min(size, limit))
	return string(data)
}

// zval returns no text for a variable that is not set.
func (p *printer) zval(addr uint64) (kind, text string) {
	data, ok := p.Struct(addr, zvalSize)
	if ok && data.Data[zvalType] == isReference {
		data, ok = p.Struct(data.Word(0)+referenceValue, zvalSize)
	}
	if !ok {
		return "", ""
	}
	switch value := data.Word(0); data.Data[zvalType] {
	case isNull:
		return "null", "null"
	case isFalse, isTrue:
		return "bool", strconv.FormatBool(data.Data[zvalType] == isTrue)
	case isLong:
		return "int", strconv.FormatInt(int64(value), 10)
	case isDouble:
		return "float", strconv.FormatFloat(math.Float64frombits(value), 'g', -1, 64)
	case isString:
		return "string", interp.Quote(p.text(value, 4*interp.ShownText+1))
	case isArray:
		count, _ := p.Uint32(value + arrayCount)
		return "array", fmt.Sprintf("array(%d)", count)
	case isObject:
		name, _ := p.Follow(value, objectClass, className)
		class, _, _ := strings.Cut(p.text(name, maxText), "\x00")
		handle, _ := p.Uint32(value + objectHandle)
		return class, fmt.Sprintf("object(%s)#%d", class, handle)
	case isResource:
		handle, _ := p.Uint32(value + objectHandle)
		return "resource", fmt.Sprintf("resource(%d)", handle)
	}
	return "", ""
}
