package typeset

import "testing"

func TestColumns(t *testing.T) {
	for got, want := range map[string]string{
		Pad("世界", 5): "世界 ", Pad("e\u0301ก\u0e31", 3): "e\u0301ก\u0e31 ", Clip("世界a", 4): "世…", Clip("ab", 0): "",
		Pad("✅👨\u200d👩\u200d👧", 5): "✅👨\u200d👩\u200d👧 ", Clip("e\u0301e\u0301ab", 3): "e\u0301e\u0301…", Pad("𝐱", 2): "𝐱 ",
		Count(-123456): "-123,456", Count(1000): "1,000",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
