package folded

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
)

// A count is the number at the end of a line. Its whole part is apart so that all 63 bits of it are exact.
type count struct {
	whole    int64
	fraction float64
}

var errNoCount = errors.New("no count")

// cutCount takes the count off a line: "12", "0.25" or "1e3". What comes before it may be empty.
func cutCount(line string) (names string, c count, err error) {
	cut := strings.LastIndexAny(line, " \t") + 1
	names, text := strings.TrimSpace(line[:cut]), line[cut:]
	// ParseFloat would take "inf", "0x1p3" and "-1" too.
	if strings.Trim(text, "0123456789.eE+-") != "" || strings.HasPrefix(text, "-") {
		return "", c, errNoCount
	}
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return names, count{whole: whole}, nil
	}
	value, err := strconv.ParseFloat(text, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return "", c, errNoCount
	case value >= math.MaxInt64:
		return "", c, fmt.Errorf("the count %s is too large", excerpt(text))
	}
	whole, fraction := math.Modf(value)
	return names, count{int64(whole), fraction}, nil
}

func (c count) times(parts int64) int64 {
	return c.whole*parts + int64(math.Round(c.fraction*float64(parts)))
}

// finestNeeded returns the coarsest metric in which the counts are whole, or else the finest in which their sum fits.
func finestNeeded(counts []count) stack.Metric {
	var total float64
	for _, c := range counts {
		total += float64(c.whole) + c.fraction
	}
	var chosen stack.Metric
	for i, metric := range calls.SampleMetrics {
		parts := float64(calls.Parts(metric))
		if i > 0 && total*parts >= math.MaxInt64/2 {
			break
		}
		chosen = metric
		if allWhole(counts, parts) {
			break
		}
	}
	return chosen
}

func allWhole(counts []count, parts float64) bool {
	for _, c := range counts {
		const precision = 1e-15 // of a float64
		scaled := c.fraction * parts
		if math.Abs(scaled-math.Round(scaled)) > (float64(c.whole)+c.fraction)*parts*precision {
			return false
		}
	}
	return true
}
