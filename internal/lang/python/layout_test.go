package python

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
)

// claims returns what a layout says, by the C expression that should equal it.
func claims(l *layout) map[string]uint64 {
	c := map[string]uint64{"sizeof(PyASCIIObject)": l.text.asciiData, "sizeof(PyCompactUnicodeObject)": l.wideData()}
	field := func(structure, name string, offset uint64) { c["offsetof("+structure+", "+name+")"] = offset }
	const gil, interpreter, thread, code = "struct _gil_runtime_state", "PyInterpreterState", "PyThreadState", "PyCodeObject"
	// since gives the name that a field has in this version, from those that it had in 3.9, 3.10, ...
	since := func(names ...string) string { return since(l.version, names...) }
	frame := since("PyFrameObject", "PyFrameObject", "_PyInterpreterFrame")

	field("_PyRuntimeState", "interpreters.head", l.runtime.interpreters)
	field(interpreter, "next", l.interpreter.next)
	field(interpreter, since("tstate_head", "tstate_head", "threads.head"), l.interpreter.threads)
	field(gil, "last_holder", l.gil.holder)
	field(gil, "locked", l.gil.locked)
	field(gil, "cond", l.gil.locked+gilWaitStart)
	field(thread, "next", l.thread.next)
	field(thread, "thread_id", l.thread.pthread)
	field(thread, since("frame", "frame", "cframe", "cframe", "current_frame"), l.thread.top)
	field(frame, since("f_back", "f_back", "previous"), l.frame.previous)
	field(frame, since("f_code", "f_code", "f_code", "f_code", "f_executable"), l.frame.code)
	field(frame, since("f_lasti", "f_lasti", "prev_instr", "prev_instr", "instr_ptr"), l.frame.instruction)
	field(frame, since("f_executing", "f_state", "owner"), l.frame.state)
	field(code, since("co_name", "co_name", "co_qualname"), l.code.name)
	field(code, "co_filename", l.code.file)
	field(code, "co_firstlineno", l.code.firstLine)
	field(code, since("co_lnotab", "co_linetable"), l.code.lines)
	field("PyObject", "ob_type", l.object.class)
	field("PyVarObject", "ob_size", l.object.size)
	field("PyBytesObject", "ob_sval", l.bytes.data)
	field("PyASCIIObject", "length", l.text.length)
	field("PyASCIIObject", "state", l.text.state)
	if l.version >= v3_11 {
		field(thread, "native_thread_id", l.thread.tid)
		field(code, "co_code_adaptive", l.code.bytecode)
	}
	if l.version >= v3_11 && l.version < v3_13 {
		field("_PyCFrame", "current_frame", l.cframe.frame)
		field("_PyCFrame", "previous", l.cframe.previous)
	}
	if l.version < v3_12 {
		field("_PyRuntimeState", "ceval.gil", l.runtime.gil)
	} else {
		field(interpreter, "ceval.gil", l.interpreter.gil)
		c[since("", "", "", "FRAME_OWNED_BY_CSTACK", "FRAME_OWNED_BY_CSTACK", "FRAME_OWNED_BY_INTERPRETER")] = ownedByInterpreter
	}
	if l.freeThreaded && l.version >= v3_14 {
		field(frame, "tlbc_index", l.frame.copyIndex)
		field(code, "co_tlbc", l.code.copies)
	}
	objectClaims(l, c, frame)
	return c
}

// objectClaims adds the fields that only dumps read.
func objectClaims(l *layout, c map[string]uint64, frame string) {
	field := func(structure, name string, offset uint64) { c["offsetof("+structure+", "+name+")"] = offset }
	since := func(names ...string) string { return since(l.version, names...) }
	c["sizeof(PyObject)"] = l.head
	for name, offset := range map[string]uint64{
		"tp_name": l.class.name, "tp_basicsize": l.class.basicSize, "tp_flags": l.class.flags, "tp_members": l.class.members,
		"tp_base": l.class.base, "tp_dict": l.class.dict, "tp_dictoffset": l.class.dictOffset,
	} {
		field("PyTypeObject", name, offset)
	}
	field("PyHeapTypeObject", "ht_cached_keys", l.class.cachedKeys)
	field("PyDictObject", "ma_used", l.dict.used)
	field("PyDictObject", "ma_keys", l.dict.keys)
	field("PyDictObject", "ma_values", l.dict.values)
	field("PySetObject", "used", l.set.used)
	field("PySetObject", "mask", l.set.mask)
	field("PySetObject", "table", l.set.table)
	field("PyTupleObject", "ob_item", l.tuple.items)
	field("PyFunctionObject", "func_code", l.function.code)
	field("PyFunctionObject", "func_qualname", l.function.qualifiedName)
	field("PyInterpreterState", since("modules", "modules", "modules", "imports.modules"), l.interpreter.modules)
	field("PyInterpreterState", "gc", l.interpreter.collector)
	field("struct _gc_runtime_state", "permanent_generation", l.generations[3])
	field(frame, "f_globals", l.frame.globals)
	field(frame, since("f_localsplus", "f_localsplus", "localsplus"), l.frame.slots)
	field(frame, since("f_stacktop", "f_stackdepth", "stacktop", "stacktop", "stacktop", "stackpointer"), l.frame.depth)
	field("PyGenObject", since("gi_frame", "gi_frame", "gi_iframe"), l.generator.frame)
	if l.version < v3_11 {
		field(frame, "f_gen", l.frame.generator)
		field(frame, "f_blockstack", l.frame.blocks)
		return
	}
	field("PyGenObject", "gi_frame_state", l.generator.state)
	field("PyCodeObject", "co_localsplusnames", l.codeVariables())
	field("PyCodeObject", "co_localspluskinds", l.codeKinds())
	if l.version >= v3_12 {
		field("PyCodeObject", "co_version", l.codeVersion())
	}
	c["FRAME_OWNED_BY_GENERATOR"] = ownedByGenerator
	for name, state := range map[string]int8{
		"CREATED": l.generator.created, "SUSPENDED": l.generator.yielding, "EXECUTING": l.generator.executing,
		since("", "", "SUSPENDED", "SUSPENDED", "SUSPENDED_YIELD_FROM"): l.generator.awaiting,
	} {
		c["(unsigned char)FRAME_"+name] = uint64(uint8(state))
	}
}

func TestLayoutsMatchTheHeaders(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		if _, err := os.Stat(b.Include + "/Python.h"); err != nil {
			testprog.Missing(t, "the headers of %s are not installed", b.Path)
		}
		const printRoot = `import ctypes; print(bytes((ctypes.c_char * 1024).in_dll(ctypes.pythonapi, "_PyRuntime")).hex(), end="")`
		root, _ := hex.DecodeString(testprog.Must(t, exec.Command(b.Path, "-c", printRoot)))
		l, err := chooseLayout(b.Version, regs.AMD64, root)
		if err != nil {
			t.Fatal(err)
		}
		source := `#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif
`
		for expression, value := range claims(l) {
			source += fmt.Sprintf("_Static_assert(%s == %d, %[1]q);\n", expression, value)
		}
		compilers := []string{"cc"}
		// A fixed table must serve arm64 too, whose mutexes are larger. Debian's pyconfig.h is for one architecture.
		if b.Version < v3_13 && !strings.HasPrefix(b.Include, "/usr/include/") {
			compilers = append(compilers, "aarch64-linux-gnu-gcc")
		}
		for _, compiler := range compilers {
			cmd := exec.Command(testprog.Need(t, compiler), "-fsyntax-only", "-I", b.Include, "-x", "c", "-")
			cmd.Stdin = strings.NewReader(source)
			testprog.Must(t, cmd)
		}
	})
}

func TestUnknownBuildsAreRefused(t *testing.T) {
	const final = 0xf0
	huge := make([]byte, publishedSize)
	copy(huge, cookie)
	binary.LittleEndian.PutUint64(huge[8:], uint64(v3_13|final))
	binary.LittleEndian.PutUint64(huge[21*8:], 1<<40)
	for _, c := range []struct {
		version version
		arch    *regs.Arch
		root    []byte
		want    string
	}{
		{0x031000f0, regs.AMD64, nil, "this is Python 3.16"},
		{v3_12 | final, regs.I386, nil, "32-bit"},
		{v3_15 | 0xa3, regs.ARM64, nil, "alpha"},
		{v3_14 | final, regs.AMD64, huge, "damaged"},
		{v3_13 | final, regs.AMD64, huge, "damaged"},
	} {
		if _, err := chooseLayout(c.version, c.arch, c.root); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%#x on %s: got %v, want %q", uint32(c.version), c.arch.Name, err, c.want)
		}
	}
}

func TestLinesMatchPythons(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		out := testprog.Must(t, exec.Command(b.Path, testprog.Path("testdata/python/lines.py")))
		checked := 0
		for text := range strings.Lines(out) {
			var code struct {
				Name, Table string
				First       int
				Lines       []int
			}
			if err := json.Unmarshal([]byte(text), &code); err != nil {
				t.Fatal(err)
			}
			table, _ := hex.DecodeString(code.Table)
			for i, want := range code.Lines {
				if got := lineAt(b.Version, table, code.First, 2*i); got != want {
					t.Fatalf("%s at %d: line %d, want %d", code.Name, 2*i, got, want)
				}
				checked++
			}
		}
		if checked < 5000 {
			t.Errorf("only %d instructions were checked", checked)
		}
	})
}
