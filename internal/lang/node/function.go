package node

import (
	"strconv"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/node/sourcemap"
	"github.com/fpstack/fpstack/internal/stack"
)

// A scriptKey identifies a Script: the ID is unique in an isolate, and the address tells isolates apart.
type scriptKey struct {
	object ref
	id     int64
}

type script struct {
	name      string
	firstLine int
	starts    []int32
	counted   bool // starts is valid
	attempts  int
	classes   map[int64]string // see findMethods; nil until it is needed
	original  *sourcemap.Map   // nil if it has none
}

type functionKey struct {
	script    *script
	literalID int64 // the function's number in its script
}

// A function is what a SharedFunctionInfo says.
type function struct {
	name   string
	script *script // nil for a builtin
	start  int64   // its position in the script

	positions positionTable // of its bytecode; read on first use
	sites     lang.Cache[int64, *lang.Site]
}

// noPosition is a place in a function that is not known.
const noPosition = -2

// function reads a SharedFunctionInfo, or returns nil.
func (r *runtime) function(shared ref) *function {
	h := &r.heap
	if h.typeOf(shared) == r.types.wrapper {
		shared = h.field(shared, wrapped)
	}
	if h.typeOf(shared) != r.types.shared {
		return nil
	}
	object := h.field(shared, r.sharedScript)
	if h.typeOf(object) == r.types.debugInfo {
		object = h.field(object, debugInfoScript)
	}
	var key functionKey
	switch h.typeOf(object) {
	case noType:
		return nil
	case r.types.script:
		key = functionKey{r.script(object), h.int32(shared, r.sharedLiteralID)}
		if key.script == nil {
			return nil
		}
		if f := r.functions[key]; f != nil {
			return f
		}
	}
	name, ok := r.functionName(h.field(shared, r.sharedName))
	if !ok {
		return nil
	}
	f := &function{name: name, script: key.script, start: r.startOf(h.field(shared, r.sharedName))}
	if key.script != nil {
		f.name, ok = r.qualify(key.script, h.field(object, r.scriptSource), name, f.start)
		if !ok {
			return nil
		}
		r.functions.Put(key, f)
	}
	return f
}

// functionName takes a name, or finds it in a ScopeInfo: after the names and the
// properties of the locals come the name, its slot, and the name that V8 inferred.
func (r *runtime) functionName(nameOrScope ref) (string, bool) {
	h := &r.heap
	candidates := []ref{nameOrScope}
	if scope := h.as(nameOrScope, r.types.scope); scope != 0 {
		if !r.isFunctionScope(scope) {
			return "", true
		}
		at := r.afterLocals(scope)
		candidates = []ref{h.field(scope, at), h.field(scope, at+2*word)}
	}
	for _, candidate := range candidates {
		if candidate.isObject() && h.typeOf(candidate) == noType {
			return "", false
		}
		if h.isString(candidate) {
			if name, ok := h.text(candidate); name != "" || !ok {
				return name, ok
			}
		}
	}
	return "", true
}

func (r *runtime) isFunctionScope(scope ref) bool {
	const scopeTypeMask = 15
	return r.heap.int32(scope, r.scopeFlags)&scopeTypeMask == r.functionScope
}

// afterLocals returns the offset in a ScopeInfo past the names and the properties of its locals.
func (r *runtime) afterLocals(scope ref) int64 {
	const maxInlinedLocals = 75
	locals := r.heap.smi(scope, word+r.scopeLocals*word)
	names := locals
	if locals >= maxInlinedLocals {
		names = 1 // a hash table
	}
	return word + (r.scopeVars+names+locals)*word
}

// startOf returns a function's position in its script. Its ScopeInfo has that
// right after the count of its locals or, in older versions, after its three words of names.
func (r *runtime) startOf(scope ref) int64 {
	switch {
	case r.heap.as(scope, r.types.scope) == 0:
		return noPosition
	case !r.isFunctionScope(scope): // the script's top level
		return 0
	case r.scopeVars > r.scopeLocals+1:
		return r.heap.smi(scope, word+(r.scopeLocals+1)*word)
	}
	return r.heap.smi(scope, r.afterLocals(scope)+3*word)
}

func (r *runtime) script(object ref) *script {
	const maxAttempts = 3 // the source may have been moving, or may never be readable
	h := &r.heap
	key := scriptKey{object, h.smi(object, scriptID)}
	s := r.scripts[key]
	if s == nil {
		s = &script{firstLine: int(h.smi(object, scriptLineOffset)) + 1}
		name, ok := h.field(object, r.scriptName), true
		if h.isString(name) {
			s.name, ok = h.text(name)
		}
		if !ok || name.isObject() && h.typeOf(name) == noType {
			return nil
		}
		r.scripts.Put(key, s)
	}
	if !s.counted && s.attempts < maxAttempts {
		s.attempts++
		source := h.field(object, r.scriptSource)
		s.starts, s.counted = h.lineStarts(source)
		s.original = r.sourceMap(s, source)
	}
	return s
}

// call describes f at a position in its script.
func (f *function) call(position int64) stack.Frame {
	call := stack.Frame{Function: f.name, Lang: stack.JavaScript}
	if f.name == "" {
		call.Function = "(anonymous)"
	}
	if f.script != nil {
		f.locate(&call, position)
	}
	return call
}

// bytecodeOf returns the BytecodeArray of a SharedFunctionInfo.
func (r *runtime) bytecodeOf(shared ref) ref {
	h := &r.heap
	data := h.field(h.as(shared, r.types.shared), sharedData)
	if h.typeOf(data) == r.types.code {
		data = h.field(data, r.codeTables)
	}
	return r.unwrapBytecode(data)
}

func (r *runtime) unwrapBytecode(data ref) ref {
	if r.heap.typeOf(data) == r.types.interpreterData {
		data = r.heap.field(data, wrapped)
	}
	return r.heap.as(data, r.types.bytecode)
}

// owner returns the function of some bytecode. Only the frame's closure leads
// there, and a young one is soon moved and overwritten; the last answer may still hold.
func (r *runtime) owner(bytecode, closure ref) *function {
	shared := r.owners[bytecode]
	if r.bytecodeOf(shared) != bytecode {
		shared = r.heap.field(closure, r.functionShared)
		if r.bytecodeOf(shared) != bytecode {
			return nil
		}
		r.owners.Put(bytecode, shared)
	}
	return r.function(shared)
}

// bytecodeSite describes f at an offset in its bytecode, which is -1 on entry.
func (r *runtime) bytecodeSite(f *function, bytecode ref, offset int64) *lang.Site {
	if site := f.sites[offset]; site != nil {
		return site
	}
	if f.positions == nil {
		table, ok := r.heap.bytes(r.heap.field(bytecode, r.bytecodeTable))
		if !ok { // V8 may make it later
			return r.site(f.call(noPosition))
		}
		f.positions = parsePositions(table, r.flaggedPosition)
	}
	return f.sites.Put(offset, r.site(f.call(f.positions.at(offset).script())))
}

// site returns the one Site for these calls, however often their code was compiled or moved.
func (r *runtime) site(calls ...stack.Frame) *lang.Site {
	var key []byte
	for i := range calls {
		calls[i].Inlined = i < len(calls)-1
		key = strconv.AppendQuote(strconv.AppendQuote(key, calls[i].Function), calls[i].File)
		key = append(strconv.AppendInt(key, int64(calls[i].Line), 10), calls[i].Lang...)
		key = strconv.AppendInt(key, int64(calls[i].StartLine), 10)
	}
	if site := r.sites[string(key)]; site != nil {
		return site
	}
	return r.sites.Put(string(key), &lang.Site{Calls: calls})
}
