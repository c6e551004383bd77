//go:build !amd64

package records

func prefetch([]byte, int) {}
