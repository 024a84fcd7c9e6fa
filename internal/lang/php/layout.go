package php

// A series is known by the number of its extension API, which is a date. No patch release changes that API.
type series int

const v8_1, v8_2, v8_3, v8_4, v8_5 series = 20210902, 20220829, 20230831, 20240924, 20250925

// These offsets and constants are the same in every series. The names are those of PHP's source.
const (
	// zend_execute_data
	frameOpline    = 0
	frameFunction  = 24
	frameThis      = 32
	frameInfo      = 40
	framePrevious  = 48
	frameVariables = 80
	frameSize      = 56 // as far as it is read
	callGenerator  = 1 << 24
	callTop        = 1 << 17

	// zend_function
	functionType      = 0
	functionFlags     = 4
	functionName      = 8
	functionScope     = 16
	functionArguments = 32
	accVariadic       = 1 << 14
	internalFunction  = 1
	userFunction      = 2
	evalCode          = 4
	accTrampoline     = 1 << 18
	accClosure        = 1 << 22

	// zend_op
	opExtended    = 20
	opLine        = 24
	opCode        = 28
	opSize        = 32
	includeOrEval = 73

	// zval
	zvalType                                             = 8
	zvalSize                                             = 16
	isNull, isFalse, isTrue, isLong, isDouble            = 1, 2, 3, 4, 5
	isString, isArray, isObject, isResource, isReference = 6, 7, 8, 9, 10

	referenceValue = 8
	arrayCount     = 28
	objectHandle   = 8 // a resource's too
	stringLength   = 16
	stringValue    = 24
	className      = 8
	objectClass    = 16

	generatorFrame  = 56
	generatorParent = 152

	storeBuckets = 0
	storeTop     = 8

	// sapi_globals
	sapiContext = 0
	sapiMethod  = 8
	sapiURI     = 48
)

// A layout is what differs between series.
type layout struct {
	currentFrame, objectStore uint64 // in executor_globals

	// In a function:
	handler                       uint64
	opCount, ops, file, startLine uint64
	variableCount, variableNames  uint64

	fiberStatus, fiberCaller, fiberFrame uint64
}

var layouts = map[series]*layout{
	v8_1: {
		currentFrame: 488, objectStore: 840, handler: 56, opCount: 68, ops: 72, file: 144, startLine: 152,
		variableCount: 60, variableNames: 104, fiberStatus: 96, fiberCaller: 152, fiberFrame: 264,
	},
	v8_2: {
		currentFrame: 488, objectStore: 840, handler: 72, opCount: 80, ops: 88, file: 152, startLine: 160,
		variableCount: 76, variableNames: 112, fiberStatus: 104, fiberCaller: 168, fiberFrame: 280,
	},
	v8_3: {
		currentFrame: 488, objectStore: 840, handler: 72, opCount: 76, ops: 80, file: 144, startLine: 152,
		variableCount: 72, variableNames: 104, fiberStatus: 104, fiberCaller: 168, fiberFrame: 288,
	},
	v8_4: {
		currentFrame: 488, objectStore: 856, handler: 88, opCount: 96, ops: 104, file: 168, startLine: 176,
		variableCount: 92, variableNames: 128, fiberStatus: 104, fiberCaller: 168, fiberFrame: 288,
	},
	v8_5: {
		currentFrame: 512, objectStore: 880, handler: 88, opCount: 96, ops: 104, file: 168, startLine: 176,
		variableCount: 92, variableNames: 128, fiberStatus: 104, fiberCaller: 168, fiberFrame: 288,
	},
}
