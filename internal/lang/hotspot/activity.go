package hotspot

import "strings"

// An activity is what the innermost Java method says that a thread does.
type activity int

const (
	running activity = iota
	parked
	inObjectWait
	sleeping
)

func activityIn(function string) activity {
	switch {
	case function == "jdk.internal.misc.Unsafe.park", function == "sun.misc.Unsafe.park":
		return parked
	case strings.HasPrefix(function, "java.lang.Object.wait"):
		return inObjectWait
	case strings.HasPrefix(function, "java.lang.Thread.sleep"):
		return sleeping
	}
	return running
}

// waits reports whether a frame is of one of the native methods in which threads wait.
func (f *frame) waits() bool { return activityIn(f.site.Calls[0].Function) != running }
