package records

// prefetchDistance is about a run of small records, and a small part of a processor's second cache.
const prefetchDistance = 64 << 10

// PrefetchAhead asks the processor for the bytes of a record that comes well after this one. A batch that has just been
// decompressed has mostly left the nearer caches, and each record's place is known only from the one before it.
//
// It is for the loop that does the most work for each record, as that work hides the wait.
func (r *Record) PrefetchAhead() { prefetch(r.Value, prefetchDistance) }
