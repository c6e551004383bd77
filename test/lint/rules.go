//go:build ruleguard

// Package lint holds the project's own rules for golangci-lint.
package lint

import "github.com/quasilyte/go-ruleguard/dsl"

// hiddenStatement lets a header declare variables, or set the error that it tests, and do nothing else.
func hiddenStatement(m dsl.Matcher) {
	m.Match(
		`if $init; $_ { $*_ }`,
		`if $init; $_ { $*_ } else { $*_ }`,
		`if $init; $_ { $*_ } else if $*_ { $*_ }`,
		`if $init; $_ { $*_ } else if $*_ { $*_ } else { $*_ }`,
		`switch $init; { $*_ }`,
		`switch $init; $_ { $*_ }`,
	).
		Where(!m["init"].Text.Matches(`^([\w, ]+ :=|([^=]+, )?err =) `)).
		Report(`the header hides a statement; give it a line of its own`)
}
