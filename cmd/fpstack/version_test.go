package main

import (
	"runtime/debug"
	"testing"
)

func TestDescribeSource(t *testing.T) {
	const commit = "0123456789abcdef0123456789abcdef01234567"
	for _, c := range []struct{ version, commit, want string }{
		{"v1.2.0", commit, "v1.2.0 (commit 0123456789ab)"},
		{"v1.2.0+dirty", commit, "v1.2.0+dirty (commit 0123456789ab)"},
		{"v1.2.1-0.20260102030405-0123456789ab", commit, "v1.2.1-0.20260102030405-0123456789ab"},
		{"v1.2.0", "", "v1.2.0"},
		{"(devel)", "", "unknown (built outside git, or with -buildvcs=false)"},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: c.version}}
		if c.commit != "" {
			info.Settings = []debug.BuildSetting{{Key: "vcs", Value: "git"}, {Key: "vcs.revision", Value: c.commit}}
		}
		if got := describeSource(info); got != c.want {
			t.Errorf("%s: got %q, want %q", c.version, got, c.want)
		}
	}
}
