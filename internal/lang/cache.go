package lang

// MaxCached bounds a [Cache].
const MaxCached = 1 << 16

// A Cache is a map that starts afresh when it is full, so that a long recording stays flat. Its zero value is ready.
type Cache[K comparable, V any] map[K]V

// Put remembers a value, and returns it.
func (c *Cache[K, V]) Put(key K, value V) V {
	if *c == nil || len(*c) >= MaxCached {
		*c = Cache[K, V]{}
	}
	(*c)[key] = value
	return value
}
