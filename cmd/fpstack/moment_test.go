package main

import (
	"testing"
	"time"
)

func TestMoments(t *testing.T) {
	zone := time.FixedZone("", 3600)
	now := time.Date(2026, 12, 30, 9, 0, 0, 0, zone)
	for text, want := range map[string]string{
		"03:12": "2026-12-30T02:12:00Z", "23:00:05": "2026-12-29T22:00:05Z", "2026-12-01 03:12": "2026-12-01T02:12:00Z",
		"2026-12-01T03:12:00Z": "2026-12-01T03:12:00Z", "2026-12-01": "2026-11-30T23:00:00Z", "2h": "2026-12-30T06:00:00Z",
		"1d": "2026-12-29T08:00:00Z", "3": "", "noon": "",
	} {
		if at, ok := parseMoment(text, now); ok != (want != "") || ok && at.UTC().Format(time.RFC3339) != want {
			t.Errorf("%s is %v, %v", text, at, ok)
		}
	}
}

func TestKeep(t *testing.T) {
	for text, want := range map[string]keep{"7d": {Age: 7 * day}, "1.5GB": {Size: 15e8}, "12h,2MiB": {Age: 12 * time.Hour, Size: 2 << 20}, "5": {}, "3 apples": {}} {
		var got keep
		if err := got.Set(text); got != want || (err != nil) != (want == keep{}) {
			t.Errorf("%s is %+v, %v", text, got, err)
		}
	}
}
