package schemacache

// Recent is one goroutine's view of a Cache: it answers for the latest keys without a lock.
type Recent[K comparable, V any] struct {
	keys   [16]K
	values [16]V
	held   int
	last   int
	oldest int
}

// Get returns the value that was put for key, if it is still held.
func (r *Recent[K, V]) Get(key K) (value V, ok bool) {
	if r.held > 0 && r.keys[r.last] == key {
		return r.values[r.last], true
	}

	for i := range r.held {
		if r.keys[i] == key {
			r.last = i
			return r.values[i], true
		}
	}

	return value, false
}

// Put holds a value, in place of the oldest if there is no room.
func (r *Recent[K, V]) Put(key K, value V) {
	r.last, r.oldest = r.oldest, (r.oldest+1)%len(r.keys)
	r.keys[r.last], r.values[r.last] = key, value
	r.held = max(r.held, r.last+1)
}
