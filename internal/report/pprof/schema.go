// Package pprof reads and writes profiles in pprof's format, profile.proto.
//
// It does not use github.com/google/pprof/profile, for two reasons. That package builds whatever a file
// describes, so a few compressed kilobytes can take all memory; here the parts are counted first. And it
// drops the fields from 1001, which saved profiles hold. The tests compare the two on what both can read.
package pprof

// The field numbers of profile.proto, by message. Those from 1001 up are
// fpstack's own, and other readers skip them. Add no more: new data goes in labels and comments.
const (
	profileSampleType  = 1
	profileSample      = 2
	profileMapping     = 3
	profileLocation    = 4
	profileFunction    = 5
	profileString      = 6
	profileDropFrames  = 7
	profileKeepFrames  = 8
	profileTime        = 9
	profileDuration    = 10
	profilePeriodType  = 11
	profilePeriod      = 12
	profileComment     = 13
	profileDefaultType = 14
	profileTitle       = 1001
	profileMode        = 1002
	profileWaits       = 1003 // a whole Profile

	typeName = 1
	typeUnit = 2

	sampleLocation = 1
	sampleValue    = 2
	sampleLabel    = 3

	labelKey    = 1
	labelString = 2
	labelNumber = 3

	anyID = 1 // of a mapping, a location or a function

	mappingStart        = 2
	mappingLimit        = 3
	mappingOffset       = 4
	mappingFile         = 5
	mappingBuildID      = 6
	mappingHasFunctions = 7
	mappingHasFiles     = 8
	mappingHasLines     = 9
	mappingHasInlining  = 10

	locationMapping = 2
	locationAddress = 3
	locationLine    = 4

	lineFunction = 1
	lineNumber   = 2
	lineLang     = 1001
	lineModule   = 1002
	lineOffset   = 1003
	lineStart    = 1004

	functionName       = 2
	functionSystemName = 3
	functionFile       = 4
	functionStartLine  = 5
)

// The keys of a sample's labels.
const (
	keyProcess = "process"
	keyTitle   = "title"
	keyPID     = "pid"
	keyThread  = "thread"
	keyTID     = "tid"
	keyState   = "state"
	keyEnd     = "end"
	keyBase    = "pprof::base" // pprof's own mark on the older side of a comparison
)

// incidentMark begins a comment that holds an incident as JSON. pprof shows no comment that begins with "#".
const incidentMark = "#incident "

const nanoseconds = "nanoseconds"
