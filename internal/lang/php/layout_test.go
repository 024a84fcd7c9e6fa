package php

import (
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
)

func TestLayoutsMatchTheHeaders(t *testing.T) {
	eachBuild(t, func(t *testing.T, b installed) {
		include := filepath.Dir(filepath.Dir(b.Path)) + "/include/php"
		if debian, _ := filepath.Glob(include + "/20*"); len(debian) > 0 {
			include = debian[0]
		}
		header := testprog.ReadFile(t, testprog.NeedFile(t, include+"/Zend/zend_modules.h", "php-dev"))
		api, _ := strconv.Atoi(string(regexp.MustCompile(`define ZEND_MODULE_API_NO (\d+)`).FindSubmatch(header)[1]))
		l, at := layouts[series(api)], langtest.Offset
		const frame, function, globals = "zend_execute_data", "zend_op_array", "zend_executor_globals"
		langtest.CheckLayout(t, "#include <php.h>\n#include <SAPI.h>\n#include <zend_generators.h>\n#include <zend_fibers.h>", map[string]uint64{
			at(globals, "current_execute_data"): l.currentFrame, at(globals, "objects_store"): l.objectStore,
			at("zend_objects_store", "object_buckets"): storeBuckets, at("zend_objects_store", "top"): storeTop,

			at(frame, "opline"): frameOpline, at(frame, "func"): frameFunction, at(frame, "This"): frameThis,
			at(frame, "This.u1.type_info"): frameInfo, at(frame, "prev_execute_data"): framePrevious,
			"ZEND_CALL_TOP": callTop, "ZEND_CALL_GENERATOR": callGenerator,

			at(function, "type"): functionType, at(function, "fn_flags"): functionFlags, at(function, "function_name"): functionName,
			at(function, "scope"): functionScope, at(function, "last"): l.opCount, at(function, "opcodes"): l.ops,
			at(function, "filename"): l.file, at(function, "line_start"): l.startLine, at("zend_internal_function", "handler"): l.handler,
			"ZEND_INTERNAL_FUNCTION": internalFunction, "ZEND_USER_FUNCTION": userFunction, "ZEND_EVAL_CODE": evalCode,
			"ZEND_ACC_CLOSURE": accClosure, "ZEND_ACC_CALL_VIA_TRAMPOLINE": accTrampoline,

			at("zend_op", "extended_value"): opExtended, at("zend_op", "lineno"): opLine, at("zend_op", "opcode"): opCode,
			"sizeof(zend_op)": opSize, "ZEND_INCLUDE_OR_EVAL": includeOrEval,

			at(function, "num_args"): functionArguments, at(function, "last_var"): l.variableCount, at(function, "vars"): l.variableNames,
			"ZEND_ACC_VARIADIC": accVariadic, "ZEND_CALL_FRAME_SLOT * sizeof(zval)": frameVariables, at("zval", "u1"): zvalType,
			"IS_NULL": isNull, "IS_STRING": isString, "IS_REFERENCE": isReference, at("zend_reference", "val"): referenceValue,
			at("HashTable", "nNumOfElements"): arrayCount, at("zend_object", "handle"): objectHandle, at("zend_resource", "handle"): objectHandle,

			at("zend_string", "len"): stringLength, at("zend_string", "val"): stringValue,
			at("zend_class_entry", "name"): className, at("zend_object", "ce"): objectClass,
			at("zend_generator", "execute_data"): generatorFrame, at("zend_generator", "node.parent"): generatorParent,
			at("zend_fiber", "context.status"): l.fiberStatus, at("zend_fiber", "caller"): l.fiberCaller,
			at("zend_fiber", "execute_data"): l.fiberFrame, "ZEND_FIBER_STATUS_SUSPENDED": fiberSuspended,

			at("sapi_globals_struct", "server_context"):              sapiContext,
			at("sapi_globals_struct", "request_info.request_method"): sapiMethod,
			at("sapi_globals_struct", "request_info.request_uri"):    sapiURI,
		}, "-D_GNU_SOURCE", "-I"+include, "-I"+include+"/main", "-I"+include+"/Zend", "-I"+include+"/TSRM")
	})
}
