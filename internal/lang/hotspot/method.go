package hotspot

import (
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

const (
	methodSlot = 3 * word // below the frame pointer
	maxName    = 1024
	// methodLife is the number of stacks for which a Method's name is believed. Its address is reused once its class is unloaded.
	methodLife = 64
)

type namedMethod struct {
	site    *lang.Site
	expires uint64
}

// site returns the one Site for a name.
func (r *runtime) site(name string) *lang.Site {
	name = printable.Cut(name, maxName)
	if r.sites[name] == nil {
		name = strings.Clone(name)
		r.sites.Put(name, &lang.Site{Calls: []stack.Frame{{Function: name, Lang: stack.JIT}}})
	}
	return r.sites[name]
}

// interpreted names a frame of the interpreter.
func (r *runtime) interpreted(frame *unwind.Frame, memory vmem.Frozen) *lang.Site {
	// The interpreter may still be making the frame.
	if slot := memory.Bytes(frame.FP - methodSlot); frame.FP >= frame.SP+methodSlot && len(slot) >= word {
		if site := r.method(r.Arch.Word(slot)); site != nil {
			return site
		}
	}
	return r.site("Interpreter")
}

// method names a Method, or returns nil.
func (r *runtime) method(addr uint64) *lang.Site {
	if known := r.methods[addr]; known.expires > r.stacks {
		return known.site
	}
	r.err = nil
	v := r.vm
	method := r.word(addr + v.constMethod)
	pool := r.word(method + v.pool)
	constant := func(index uint64) string {
		return r.symbol(r.word(pool + v.poolHeader + word*r.number(method+index, 2)))
	}
	name, ok := javaName(r.symbol(r.word(r.word(pool+v.holder)+v.className)), constant(v.nameIndex), constant(v.signatureIndex))
	if !ok || r.err != nil {
		return nil
	}
	r.methods.Put(addr, namedMethod{r.site(name), r.stacks + methodLife})
	return r.site(name)
}

func (r *runtime) symbol(addr uint64) string {
	return string(r.bytes(addr+r.vm.symbolBody, int(r.number(addr+r.vm.symbolLength, 2))))
}

// javaName spells a method as the perf map does: "void java.lang.Thread.sleep(long, int)".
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
