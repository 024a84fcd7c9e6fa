package main

import (
	"errors"
	"strings"
	"time"
	"unicode"
)

// A moment is a flag such as 2026-12-30T03:12, 03:12 for the last time that it was so, or 2h for that long ago.
type moment time.Time

func (m *moment) Type() string   { return "TIME" }
func (m *moment) String() string { return "" }

func (m *moment) Set(text string) error {
	at, ok := parseMoment(text, time.Now())
	if !ok {
		return errors.New("use a time such as 03:12, '2026-12-30 03:12' or 2026-12-30T03:12:00Z, or an age such as 2h")
	}
	*m = moment(at)
	return nil
}

func parseMoment(text string, now time.Time) (time.Time, bool) {
	dated := strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, dated, now.Location()); err == nil {
			return at, true
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if clock, err := time.Parse(layout, text); err == nil {
			at := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), now.Location())
			if at.After(now) {
				at = at.AddDate(0, 0, -1)
			}
			return at, true
		}
	}
	var age duration
	if strings.ContainsFunc(text, unicode.IsLetter) && age.Set(strings.TrimPrefix(text, "-")) == nil {
		return now.Add(-time.Duration(age)), true
	}
	return time.Time{}, false
}
