package json

// pickUsual is pickAny for as many of the next members as have the keys guessed, and plain texts or short integers as values.
// It may stop at any member. The data must have slack, and members must point at room for one for each guess.
//
//go:noescape
func pickUsual(data []byte, end int, guesses []guess, members *Member) (count, next int)
