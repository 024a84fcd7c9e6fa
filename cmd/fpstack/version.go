package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

func version() string {
	info, _ := debug.ReadBuildInfo()
	text := fmt.Sprintf("%s %s/%s %s", describeSource(info), runtime.GOOS, runtime.GOARCH, runtime.Version())
	// The flag parser imports net, which links the C library wherever cgo is on.
	if info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"}) {
		text += ", built with cgo (for a static binary, set CGO_ENABLED=0)"
	}
	return text
}

// describeSource goes by what Go recorded: the tag, or else a version made from the
// commit, with "+dirty" if the tree had changes.
func describeSource(info *debug.BuildInfo) string {
	if info == nil || !strings.HasPrefix(info.Main.Version, "v") {
		return "unknown (built outside git, or with -buildvcs=false)"
	}
	for _, setting := range info.Settings {
		if commit := fmt.Sprintf("%.12s", setting.Value); setting.Key == "vcs.revision" && !strings.Contains(info.Main.Version, commit) {
			return fmt.Sprintf("%s (commit %s)", info.Main.Version, commit)
		}
	}
	return info.Main.Version
}
