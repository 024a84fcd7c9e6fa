package lang

import "testing"

func TestAFullCacheStartsAfresh(t *testing.T) {
	var c Cache[int, int]
	for i := range MaxCached + 2 {
		c.Put(i, -i)
	}
	if len(c) != 2 || c[MaxCached] != -MaxCached {
		t.Errorf("it holds %d entries", len(c))
	}
}
