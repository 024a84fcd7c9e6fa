package ruby

import (
	"flag"
	"maps"
	"path/filepath"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
)

var sources = flag.String("sources", "", "a `directory` with Ruby's source of each series as ruby-X.Y*, for the private headers that are installed only up to 3.2")

func TestLayoutsMatchTheHeaders(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		l, at := layoutOf(b.Series, langtest.Host()), langtest.Offset
		flags := []string{"-I" + b.Headers, "-I" + b.Machine}
		public := map[string]uint64{
			at("struct RBasic", "klass"): objectClass, "RUBY_T_MASK": typeMask, "RUBY_T_CLASS": tClass, "RUBY_T_MODULE": tModule,
			"RUBY_T_FLOAT": tFloat, "RUBY_T_SYMBOL": tSymbol, "RUBY_Qnil": l.null,
			"RUBY_T_STRING": tString, "RUBY_T_ARRAY": tArray, "RUBY_T_DATA": tData, "RUBY_T_IMEMO": tIMemo,
			"RUBY_FL_PROMOTED": l.flagOld, "RUBY_FL_SINGLETON": l.flagSingleton, "RSTRING_NOEMBED": flagUser1, "RARRAY_EMBED_FLAG": flagUser1,
			"RARRAY_EMBED_LEN_MASK >> RARRAY_EMBED_LEN_SHIFT": l.arrayLenMask, at("struct RString", "as.heap.ptr"): stringPtr,
			at("struct RArray", "as.heap.len"): arrayLen, at("struct RArray", "as.heap.ptr"): arrayPtr, at("struct RTypedData", "data"): typedData,
		}
		langtest.CheckLayout(t, "#include <ruby.h>", public, flags...)

		installed, _ := filepath.Glob(b.Machine + "/rb_mjit_min_header-*.h")
		given, _ := filepath.Glob(*sources + "/ruby-" + b.Series.String() + "*")
		switch {
		case len(installed) > 0:
			langtest.CheckLayout(t, `#include "`+installed[0]+`"`, l.private())
		case len(given) > 0:
			langtest.CheckLayout(t, "#include <ruby.h>\n#include <vm_core.h>\n#include <iseq.h>\n#include <ractor_core.h>", l.private(),
				append(flags, "-I"+given[len(given)-1], "-I"+*sources)...)
		}
	})
}

func (l *layout) private() map[string]uint64 {
	const (
		thread, context, frame  = "rb_thread_t", "rb_execution_context_t", "rb_control_frame_t"
		body, entry, definition = "struct rb_iseq_constant_body", "rb_callable_method_entry_t", "rb_method_definition_t"
	)
	at := langtest.Offset
	fromQueue := func(field string) string { return at(thread, field) + " - " + at(thread, "pending_interrupt_queue") }
	values := map[string]uint64{
		at("rb_vm_t", "ractor.set"): vmRactors, at("rb_vm_t", "ractor.main_ractor"): vmMainRactor, at("rb_vm_t", "ractor.main_thread"): vmMainThread,
		at(thread, "ractor"): threadRactor, at(thread, "vm"): threadVM, at(thread, "ec"): l.threadEC,
		fromQueue("pending_interrupt_mask_stack"): 8, fromQueue("locking_mutex"): l.threadLocking, fromQueue("join_list"): l.threadJoins,
		fromQueue("root_fiber"): l.threadRootFiber, fromQueue("name"): l.threadName,
		"-(" + fromQueue("priority") + ") + 1": uint64(-l.threadStatus), "THREAD_STOPPED": statusStopped, "THREAD_KILLED": statusKilled,
		at("struct rb_waiting_list", "thread"): waitingThread,

		at(context, "vm_stack"): ecStack, at(context, "vm_stack_size"): ecStackSize, at(context, "cfp"): ecFrame, at(context, "tag"): ecTag,
		at(context, "fiber_ptr"): ecFiber, at(context, "thread_ptr"): ecThread,
		at(frame, "pc"): framePC, at(frame, "iseq"): frameIseq, at(frame, "ep"): frameEnv, "sizeof(" + frame + ")": l.frameSize,
		"VM_FRAME_MAGIC_MASK": magicMask, "VM_FRAME_MAGIC_CFUNC": magicCFunc, "VM_FRAME_MAGIC_IFUNC": magicIFunc,
		"VM_FRAME_MAGIC_RESCUE": magicRescue, "VM_FRAME_MAGIC_DUMMY": magicDummy, "VM_FRAME_FLAG_FINISH": frameFinish, "VM_ENV_FLAG_LOCAL": envLocal,

		"imemo_svar": imemoSvar >> 12, "imemo_ment": imemoMent >> 12, "imemo_iseq": imemoIseq >> 12, at("struct vm_svar", "cref_or_me"): svarMethod,
		at("rb_iseq_t", "body"): iseqBody, at(body, "type"): bodyType, at(body, "iseq_size"): bodySize, at(body, "iseq_encoded"): bodyEncoded,
		at(body, "location.pathobj"): bodyPath, at(body, "location.label"): bodyLabel, at(body, "location.first_lineno"): bodyFirstLine,
		at(body, "insns_info.body"): l.bodyLines, at(body, "insns_info.size"): l.bodyLines + 16, at(body, "insns_info.succ_index_table"): l.bodyLines + 24,
		at(body, "parent_iseq"): l.bodyParent, "sizeof(struct iseq_insn_info_entry)": lineEntrySize,
		at(body, "param.size"): bodyParameters, at(body, "local_table"): l.bodyLines + bodyLocalNames, at(body, "local_table_size"): l.bodyLocalCount,
		"ISEQ_TYPE_RESCUE": typeRescue, "ISEQ_TYPE_ENSURE": typeEnsure, "ISEQ_TYPE_EVAL": typeEval,
		at(entry, "def"): methodDefinition, at(entry, "owner"): methodOwner,
		at(definition, "body.cfunc.func"): definitionCFunc, at(definition, "original_id"): definitionID, "VM_METHOD_TYPE_CFUNC": typeCFunc,
	}
	fromThreads := func(field string) string { return at("rb_ractor_t", field) + " - " + at("rb_ractor_t", "threads.set") }
	if l.series == v3_1 {
		maps.Copy(values, map[string]uint64{
			at(thread, "tid"): l.nativeTID, at(thread, "native_thread_data.node"): l.threadReadyNode, fromThreads("threads.gvl.owner"): l.gvlOwner,
		})
		return values
	}
	maps.Copy(values, map[string]uint64{
		at(thread, "nt"): threadNative, at("struct rb_native_thread", "tid"): l.nativeTID,
		at(thread, "sched.node.readyq"): l.threadReadyNode, fromThreads("threads.sched.running"): l.gvlOwner,
	})
	switch l.series {
	case v3_2:
		values[at("rb_vm_t", "shape_list")] = l.vmShapes
	case v4_0:
		values[at(context, "serial")] = ecSerial
	}
	return values
}
