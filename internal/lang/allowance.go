package lang

import "time"

const (
	// mostOwed is a few seconds of searching, and repaidPerSecond a small share of a CPU.
	mostOwed, repaidPerSecond = 1 << 31, 1 << 26
	// cheap is a search that needs no account: real tables are mostly shorter.
	cheap = 1 << 10
)

// An Allowance bounds a runtime's searching of long tables. Each table has a limit, but a
// target can have every frame ask for the longest. The zero value is ready.
type Allowance struct {
	Warn func(string) // may be nil

	owed    int64
	settled time.Time
}

// Afford reports whether a search through so many bytes may go ahead, and counts it if so.
func (a *Allowance) Afford(bytes int64) bool {
	if bytes < cheap {
		return true
	}
	now := time.Now()
	repaid := min(now.Sub(a.settled).Seconds()*repaidPerSecond, mostOwed)
	if a.owed, a.settled = max(a.owed-int64(repaid), 0), now; a.owed+bytes <= mostOwed {
		a.owed += bytes
		return true
	}
	if a.Warn != nil {
		a.Warn("its runtime's tables take too long to search, so some frames have no name or no line")
	}
	return false
}
