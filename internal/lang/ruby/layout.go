package ruby

import "github.com/fpstack/fpstack/regs"

// A series is a major and a minor version: 304 is 3.4.
type series uint32

const v3_1, v3_2, v3_3, v3_4, v4_0 series = 301, 302, 303, 304, 400

// These offsets and constants are the same in every series. The names are those of Ruby's source.
const (
	// Every object starts with its flags and its class.
	objectClass = 8
	objectSize  = 40 // the least
	typeMask    = 0x1f
	tClass      = 0x02
	tModule     = 0x03
	tFloat      = 0x04
	tString     = 0x05
	tArray      = 0x07
	tData       = 0x0c
	tSymbol     = 0x14
	tIMemo      = 0x1a

	imemoMask  = 0xf<<12 | typeMask
	imemoSvar  = 2<<12 | tIMemo
	imemoMent  = 6<<12 | tIMemo
	imemoIseq  = 7<<12 | tIMemo
	flagUser1  = 1 << 13 // a string is not embedded; an array is
	stringLen  = 16
	stringPtr  = 24
	arrayLen   = 16 // or the embedded elements
	arrayPtr   = 32
	floatValue = 16
	symbolName = 24
	typedData  = 32
	svarMethod = 8

	vmRactors    = 8
	vmMainRactor = 32
	vmMainThread = 40

	threadRactor = 24
	threadVM     = 32
	threadNative = 40 // from 3.2

	ecStack     = 0
	ecStackSize = 8
	ecFrame     = 16
	ecTag       = 24
	ecFiber     = 40
	ecThread    = 48
	ecSerial    = 56 // from 4.0
	ecSize      = 64 // as far as it is read
	fiberEC     = 80

	framePC   = 0
	frameIseq = 16
	frameEnv  = 32

	// The flags of a frame are in its environment.
	magicMask   = 0x7fff0001
	magicCFunc  = 0x55550001
	magicIFunc  = 0x66660001
	magicRescue = 0x78880001
	magicDummy  = 0x79990001
	frameFinish = 0x20
	envLocal    = 0x02

	iseqBody                         = 16
	bodyType                         = 0
	bodySize                         = 4
	bodyEncoded                      = 8
	bodyParameters                   = 20
	bodyLocalNames                   = 32 // from bodyLines
	bodyPath                         = 64
	bodyLabel                        = 80
	bodyFirstLine                    = 88
	lineEntrySize                    = 12
	typeRescue, typeEnsure, typeEval = 4, 5, 6

	methodDefinition = 16
	methodOwner      = 32
	definitionCFunc  = 8
	definitionID     = 32
	typeCFunc        = 1

	waitingThread = 8 // in a list of those that join a thread

	statusStopped = 1 // for a time, as against for ever
	statusKilled  = 3
)

// A layout is what differs between series. What may differ between their patch releases is in [vm].
type layout struct {
	series series

	frameSize uint64
	// bodyLines is insns_info: the entries, then at +16 their number, and at +24 the index into them.
	bodyLines                  uint64
	bodyParent, bodyLocalCount uint64

	flagOld, flagSingleton uint64
	arrayLenMask, null     uint64

	threadEC        uint64
	threadReadyNode uint64 // its place in the queue for the GVL
	nativeTID       uint64 // in the native thread; in 3.1, in the thread
	// The rest of a thread is given from its pending_interrupt_queue, which a patch release may move.
	threadQueue                 uint64
	threadStatus                int64
	threadLocking, threadJoins  uint64
	threadRootFiber, threadName uint64

	// gvlOwner is from a ractor's list of threads.
	gvlOwner uint64
	// vmShapes is the array of shapes, by which 3.2 finds the name of a class.
	vmShapes uint64
}

// layoutOf returns nil for a series that is not known.
func layoutOf(s series, arch *regs.Arch) *layout {
	var mutexExtra uint64 // pthread_mutex_t has 40 bytes on x86-64
	if arch == regs.ARM64 {
		mutexExtra = 8
	}
	l := &layout{
		series: s, frameSize: 56, bodyLines: 112, bodyParent: 160, bodyLocalCount: 232, null: 4,
		flagOld: 1 << 5, flagSingleton: 1 << 12, arrayLenMask: 0x7f,
		threadEC: 48, threadReadyNode: 72, nativeTID: 24, threadQueue: 272, threadStatus: -32,
		threadLocking: 72, threadJoins: 88, threadName: 160, gvlOwner: 72 + mutexExtra,
	}
	switch s {
	case v3_1:
		l.frameSize, l.flagOld, l.gvlOwner = 64, 3<<5, 32
		l.bodyLines, l.bodyParent, l.arrayLenMask = 120, 168, 3
		l.bodyLocalCount, l.null = 240, 8
		l.threadEC, l.threadReadyNode, l.nativeTID, l.threadQueue, l.threadStatus = 40, 104, 88, 192, -100
	case v3_2:
		l.frameSize, l.flagOld, l.gvlOwner = 64, 3<<5, 32
		l.threadReadyNode, l.nativeTID, l.threadQueue = 56, 16, 144
		l.vmShapes = 376 + 2*mutexExtra
	case v3_3:
	case v3_4:
		l.flagSingleton, l.threadJoins, l.threadName = 1<<13, 104, 176
	case v4_0:
		l.flagSingleton, l.threadJoins, l.threadName = 1<<13, 104, 168
		l.threadQueue, l.bodyParent, l.bodyLocalCount = 288, 168, 240
	default:
		return nil
	}
	l.threadLocking += mutexExtra
	l.threadJoins += mutexExtra
	l.threadName += mutexExtra
	l.threadRootFiber = l.threadName - 24
	return l
}
