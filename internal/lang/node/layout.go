package node

import (
	"fmt"

	"github.com/fpstack/fpstack/regs"
)

// A version is what the metadata leaves out, for one release of V8.
type version struct {
	major, minor int64

	codeTables      int64 // Code: its deoptimisation data or bytecode, then its position table
	bytecodeTable   int64 // BytecodeArray: its position table
	regexpKind      int64 // CodeKind::REGEXP
	functionScope   int64 // ScopeType FUNCTION_SCOPE
	scopeFlags      int64 // ScopeInfo: where the 32 bits are, which were a Smi at first
	safepointCount  int64 // Maglev's table of safepoints: its length, then its format
	flaggedPosition bool  // a code offset in a position table has two flags, not a sign

	translation translationFormat // where Maglev's code has no position table
}

var versions = [...]version{
	{ // Node 20
		major: 11, minor: 3, codeTables: 16, bytecodeTable: 32, regexpKind: 3, functionScope: 2, scopeFlags: 12,
	},
	{ // Node 22
		major: 12, minor: 4, codeTables: 8, bytecodeTable: 24, regexpKind: 3, functionScope: 2, scopeFlags: 12,
		translation: translationFormat{"5333213432103311111111111111111101111121", 12},
	},
	{ // Node 24
		major: 13, minor: 6, codeTables: 8, bytecodeTable: 24, regexpKind: 3, functionScope: 4, scopeFlags: 8, safepointCount: 4,
		translation: translationFormat{"643321343331003311101111111111111111101111121", 14},
	},
	{ // Node 26
		major: 14, minor: 6, codeTables: 8, bytecodeTable: 24, regexpKind: 4, functionScope: 4, scopeFlags: 8, safepointCount: 4,
		flaggedPosition: true,
	},
}

// What the metadata leaves out, and all of the versions have in common.
const (
	word = 8

	sharedData       = 8  // SharedFunctionInfo: BytecodeArray, InterpreterData or baseline Code
	wrapped          = 8  // of InterpreterData and SharedFunctionInfoWrapper
	debugInfoScript  = 24 // only Node 20 puts a DebugInfo in the script's place
	scriptLineOffset = 24
	scriptID         = 64
	streamCode       = 8
	codeStart        = 40
)

// maxStreamHeader is far more than comes before the instructions in any version.
const maxStreamHeader = 1024

// A layout is where one build of V8 keeps things. Offsets are in bytes.
type layout struct {
	version
	types struct {
		firstNonString, firstFunction, lastFunction              int64
		meta, shared, script, scope, debugInfo, interpreterData  int64
		bytecode, code, stream, byteArray, trustedBytes, wrapper int64
		asyncCall, promise, reaction, capability                 int64
	}
	frame struct{ marker, function, bytecode, offset, wasmMarker int64 }

	mapType                  int64
	arrayLength, arrayData   int64
	bytecodeData             int64
	functionShared           int64
	sharedName, sharedScript int64
	sharedLiteralID          int64
	scriptName, scriptSource int64
	scopeLocals, scopeVars   int64 // as indices

	stringLength, stringChars int64
	consFirst, consSecond     int64
	thinActual                int64
	sliceParent, sliceOffset  int64
	externalResource          int64

	streamHeader, codeFlags, codeSize, kindMask, baselineKind int64
	deopt                                                     struct{ literals, id, shared, inlinings, inlined int64 } // as indices

	bytecodeRegister, offsetRegister regs.Reg
}

// newLayout reads the metadata, as scanSymbols gives it.
func newLayout(constants map[string]int64) (*layout, error) {
	l := &layout{}
	major, minor := constants["major"], constants["minor"]
	for _, v := range versions {
		if v.major == major && v.minor == minor {
			l.version = v
		}
	}
	if l.major == 0 {
		return nil, fmt.Errorf("V8 %d.%d is not known; those of Node.js 20, 22, 24 and 26 are", major, minor)
	}
	if constants["TaggedSize"] != word {
		return nil, fmt.Errorf("V8 %d.%d has 32-bit or compressed pointers, which cannot be read", major, minor)
	}
	var err error
	need := func(names ...string) int64 {
		for _, name := range names {
			if value, ok := constants[name]; ok {
				return value
			}
		}
		err = fmt.Errorf("V8 %d.%d lacks the symbol %s%s", major, minor, metadataPrefix, names[0])
		return 0
	}
	or := func(name string, absent int64) int64 {
		if value, ok := constants[name]; ok {
			return value
		}
		return absent
	}

	t := &l.types
	t.firstNonString, t.firstFunction = need("FirstNonstringType"), need("type_JSFunction")
	t.lastFunction = or("LastJSFunctionType", t.firstFunction+15)
	t.meta, t.shared, t.script = need("type_Map"), need("type_SharedFunctionInfo"), need("type_Script")
	t.scope, t.debugInfo, t.interpreterData = need("type_ScopeInfo"), need("type_DebugInfo"), need("type_InterpreterData")
	t.bytecode, t.code, t.stream = need("type_BytecodeArray"), need("type_Code"), need("type_InstructionStream")
	t.asyncCall, t.promise = need("type_JSAsyncFunctionObject"), need("type_JSPromise")
	t.reaction, t.capability = need("type_PromiseReaction"), need("type_PromiseCapability")
	t.byteArray = need("type_ByteArray")
	t.trustedBytes, t.wrapper = or("type_TrustedByteArray", t.byteArray), or("type_SharedFunctionInfoWrapper", t.meta)

	f := &l.frame
	f.marker, f.function = need("off_fp_context_or_frame_type"), need("off_fp_function")
	f.bytecode, f.offset = need("off_fp_bytecode_array"), need("off_fp_bytecode_offset")
	f.wasmMarker = or("frametype_WasmFrame", -1) << 1
	l.bytecodeRegister = regs.Reg(or("InterpreterBytecodeArrayRegister", int64(regs.None)))
	l.offsetRegister = regs.Reg(or("InterpreterBytecodeOffsetRegister", int64(regs.None)))

	l.mapType = need("class_Map__instance_type")
	l.arrayLength, l.arrayData = need("class_FixedArrayBase__length"), need("class_FixedArray__data")
	l.bytecodeData, l.functionShared = need("class_BytecodeArray__data"), need("class_JSFunction__shared")
	l.sharedName = need("class_SharedFunctionInfo__name_or_scope_info")
	l.sharedScript = need("class_SharedFunctionInfo__script", "class_SharedFunctionInfo__script_or_debug_info")
	l.sharedLiteralID = need("class_SharedFunctionInfo__flags") + 4
	l.scriptName, l.scriptSource = need("class_Script__name"), need("class_Script__source")
	l.scopeLocals, l.scopeVars = need("scopeinfo_idx_ncontextlocals"), need("scopeinfo_idx_first_vars")

	l.stringLength, l.stringChars = need("class_String__length"), need("class_SeqOneByteString__chars")
	l.consFirst, l.consSecond = need("class_ConsString__first"), need("class_ConsString__second")
	l.sliceParent, l.sliceOffset = need("class_SlicedString__parent"), need("class_SlicedString__offset")
	l.thinActual, l.externalResource = need("class_ThinString__actual"), need("class_ExternalString__resource")

	l.streamHeader = need("class_InstructionStream__instruction_start")
	l.codeFlags, l.codeSize = or("class_Code__flags", 48), or("class_Code__instruction_size", 56)
	l.kindMask, l.baselineKind = need("CodeKindFieldMask"), need("CodeKindBaseline")
	d := &l.deopt
	d.literals, d.id = need("DeoptimizationDataLiteralArrayIndex"), need("DeoptimizationDataOptimizationIdIndex")
	d.shared = need("DeoptimizationDataSharedFunctionInfoIndex", "DeoptimizationDataWrappedSharedFunctionInfoIndex")
	d.inlinings, d.inlined = need("DeoptimizationDataInliningPositionsIndex"), need("DeoptimizationDataInlinedFunctionCountIndex")
	if err == nil && (l.streamHeader < streamCode+word || l.streamHeader > maxStreamHeader) {
		err = fmt.Errorf("the metadata of V8 %d.%d is damaged", major, minor)
	}
	return l, err
}
