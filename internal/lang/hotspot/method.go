package hotspot

import (
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

const (
	methodSlot = 3 * word // below the frame pointer
	maxMethods = 1 << 15
	maxName    = 1024
)

var (
	interpreter = &lang.Site{Calls: []stack.Frame{{Function: "Interpreter", Lang: stack.JIT}}}
	callStub    = &lang.Site{Calls: []stack.Frame{{Function: "call_stub", Lang: stack.JIT}}}
)

// A methodKey is the Symbols of a method's names. Its own address may be reused once its class is unloaded.
type methodKey struct{ class, name, signature uint64 }

// interpreted names a frame of the interpreter.
func (r *runtime) interpreted(frame *unwind.Frame, memory vmem.Frozen) *lang.Site {
	slot := memory.Bytes(frame.FP - methodSlot)
	if frame.FP < frame.SP+methodSlot || len(slot) < word {
		return interpreter // which is still making the frame
	}
	r.err = nil
	v := r.vm
	method := r.word(r.Arch.Word(slot) + v.constMethod)
	pool := r.word(method + v.pool)
	constant := func(index uint64) uint64 { return r.word(pool + v.poolHeader + word*r.number(method+index, 2)) }
	key := methodKey{r.word(r.word(pool+v.holder) + v.className), constant(v.nameIndex), constant(v.signatureIndex)}
	if site := r.methods[key]; site != nil {
		return site
	}
	name, ok := javaName(r.symbol(key.class), r.symbol(key.name), r.symbol(key.signature))
	if !ok || r.err != nil {
		return interpreter
	}
	if r.methods == nil || len(r.methods) == maxMethods {
		r.methods = map[methodKey]*lang.Site{}
	}
	r.methods[key] = &lang.Site{Calls: []stack.Frame{{Function: name[:min(len(name), maxName)], Lang: stack.JIT}}}
	return r.methods[key]
}

func (r *runtime) symbol(addr uint64) string {
	return string(r.bytes(addr+r.vm.symbolBody, int(r.number(addr+r.vm.symbolLength, 2))))
}

// javaName spells a method as the perf map does, so that its interpreted and
// compiled samples add up: "void java.lang.Thread.sleep(long, int)".
func javaName(class, name, signature string) (string, bool) {
	signature, opened := strings.CutPrefix(signature, "(")
	parameters, result, closed := strings.Cut(signature, ")")
	in, out := javaTypes(parameters), javaTypes(result)
	if !opened || !closed || in == nil || len(out) != 1 || class == "" || name == "" {
		return "", false
	}
	// A hidden class, such as a lambda's, has its address after a plus sign.
	class = strings.Replace(strings.ReplaceAll(class, "/", "."), "+0x", "/0x", 1)
	return out[0] + " " + class + "." + name + "(" + strings.Join(in, ", ") + ")", true
}

// javaTypes spells out a run of type descriptors. It returns nil if they are none.
func javaTypes(descriptors string) []string {
	const letters = "BCDFIJSVZ"
	primitives := [...]string{"byte", "char", "double", "float", "int", "long", "short", "void", "boolean"}
	types := []string{}
	for descriptors != "" {
		element := strings.TrimLeft(descriptors, "[")
		brackets := strings.Repeat("[]", len(descriptors)-len(element))
		if element == "" {
			return nil
		}
		if i := strings.IndexByte(letters, element[0]); i >= 0 {
			types, descriptors = append(types, primitives[i]+brackets), element[1:]
		} else if class, rest, ok := strings.Cut(element[1:], ";"); ok && element[0] == 'L' {
			types, descriptors = append(types, strings.ReplaceAll(class, "/", ".")+brackets), rest
		} else {
			return nil
		}
	}
	return types
}
