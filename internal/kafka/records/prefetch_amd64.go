package records

// prefetch hints at as many bytes as data has, at a distance from its start. A hint never faults, wherever it points.
//
//go:noescape
func prefetch(data []byte, distance int)
