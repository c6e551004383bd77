//go:build !amd64

package json

// pickUsual leaves every member to pickAny.
func pickUsual(_ []byte, end int, _ []guess, _ *Member) (count, next int) { return 0, end }
