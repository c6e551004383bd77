package expr

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/AfterShip/clickhouse-sql-parser/parser"

	"github.com/sinkd/sinkd/internal/shape/value"
	"github.com/sinkd/sinkd/pkg/batch"
)

// operation computes a value from arguments that have been evaluated.
type operation func(s *Scope, args []value.Value) value.Value

// strict gives null if an argument is null, as nearly all of ClickHouse's functions do.
func strict(apply operation, args ...node) node { return applied(apply, args, true) }

func lenient(apply operation, args ...node) node { return applied(apply, args, false) }

// Were this inlined, nothing would be inlined into its closure.
//
//go:noinline
func applied(apply operation, args []node, isStrict bool) node {
	return func(s *Scope) value.Value {
		start, givesNull := len(s.arguments), false

		for _, arg := range args {
			v := arg(s)
			s.arguments = append(s.arguments, v)
			givesNull = givesNull || isStrict && v.Kind == value.Null
		}

		values := s.arguments[start:]
		s.arguments = s.arguments[:start]

		if s.err != nil || givesNull {
			return null
		}

		return apply(s, values)
	}
}

// function says how many arguments a function takes, and how a call is compiled.
type function struct {
	minArgs, maxArgs int
	build            func(c *compiler, args []parser.Expr) node
}

const unlimited = math.MaxInt

func plain(minArgs, maxArgs int, apply operation) function {
	return function{minArgs, maxArgs, func(c *compiler, args []parser.Expr) node { return strict(apply, c.compileAll(args)...) }}
}

func takingNull(count int, apply operation) function {
	return function{count, count, func(c *compiler, args []parser.Expr) node { return lenient(apply, c.compileAll(args)...) }}
}

// lazy is for a function that evaluates only the arguments that it needs.
func lazy(minArgs, maxArgs int, build func([]node) node) function {
	return function{minArgs, maxArgs, func(c *compiler, args []parser.Expr) node { return build(c.compileAll(args)) }}
}

func functions() map[string]function {
	return map[string]function{
		"if":        lazy(3, 3, choose),
		"multiIf":   {3, unlimited, (*compiler).multiIf},
		"coalesce":  lazy(1, unlimited, coalesce),
		"ifNull":    lazy(2, 2, coalesce),
		"nullIf":    takingNull(2, nullIf),
		"isNull":    takingNull(1, isNull),
		"isNotNull": takingNull(1, isNotNull),

		"concat":        {1, unlimited, (*compiler).concatenation},
		"lower":         plain(1, 1, shiftLetters('A', 'a')),
		"upper":         plain(1, 1, shiftLetters('a', 'A')),
		"trim":          plain(1, 1, trim),
		"substring":     plain(2, 3, substring),
		"substringUTF8": plain(2, 3, substringUTF8),
		"length":        plain(1, 1, length),
		"lengthUTF8":    plain(1, 1, lengthUTF8),
		"empty":         plain(1, 1, emptiness(true)),
		"notEmpty":      plain(1, 1, emptiness(false)),
		"startsWith":    plain(2, 2, textTest(bytes.HasPrefix)),
		"endsWith":      plain(2, 2, textTest(bytes.HasSuffix)),
		"position":      plain(2, 2, position),
		"replaceAll":    plain(3, 3, replaceAll),
		"hex":           plain(1, 1, toHex),
		"SHA256":        plain(1, 1, toSHA256),

		"match":            {2, 2, (*compiler).match},
		"extract":          {2, 2, (*compiler).extract},
		"replaceRegexpAll": {3, 3, (*compiler).replaceRegexpAll},

		"splitByChar":       {2, 2, (*compiler).splitByChar},
		"arrayStringConcat": plain(1, 2, join),
		"has":               takingNull(2, has),

		"abs":             plain(1, 1, abs),
		"intDiv":          plain(2, 2, intDiv),
		"toString":        plain(1, 1, concat),
		"toInt64":         plain(1, 1, toInt64),
		"toInt64OrNull":   plain(1, 1, orNull(toInt64)),
		"toFloat64":       plain(1, 1, toFloat64),
		"toFloat64OrNull": plain(1, 1, orNull(toFloat64)),
		"toDecimal64":     plain(2, 2, toDecimal64),

		"toDate":                   plain(1, 1, toDate),
		"toDateTime":               plain(1, 1, toDateTime),
		"toStartOfMinute":          plain(1, 1, toStartOfMinute),
		"toStartOfHour":            plain(1, 1, toStartOfHour),
		"toStartOfDay":             plain(1, 1, toStartOfDay),
		"toStartOfMonth":           plain(1, 1, toStartOfMonth),
		"toYear":                   plain(1, 1, toYear),
		"toYYYYMM":                 plain(1, 1, toYYYYMM),
		"toUnixTimestamp":          plain(1, 1, toUnixTimestamp),
		"fromUnixTimestamp64Milli": plain(1, 1, fromTicks(batch.Millis)),
		"fromUnixTimestamp64Micro": plain(1, 1, fromTicks(batch.Micros)),
	}
}

// Functions returns the names of all functions, in order.
func Functions() []string { return slices.Sorted(maps.Keys(functions())) }

// unrepeatable are the starts of the names of functions that would give a rebuilt unit other rows.
var unrepeatable = []string{"now", "today", "yesterday", "rand", "generateuuid"}

func (c *compiler) call(name string, at parser.Pos, args ...parser.Expr) node {
	for known, f := range functions() {
		if !strings.EqualFold(known, name) {
			continue
		}

		if len(args) < f.minArgs || len(args) > f.maxArgs {
			return c.refuse(at, fmt.Sprintf("%s is given %d arguments", known, len(args)), "give it "+f.arity())
		}

		return f.build(c, args)
	}

	if slices.ContainsFunc(unrepeatable, func(start string) bool { return strings.HasPrefix(strings.ToLower(name), start) }) {
		return c.refuse(at, name+" depends on the clock or on chance", "use _timestamp or _offset, or give the column a DEFAULT")
	}

	isFirst := c.mistake == nil
	refused := c.refuse(at, "there is no function "+name, subsetRemedy)

	if isFirst {
		c.mistake.UnknownFunction = name
	}

	return refused
}

func (f function) arity() string {
	switch f.maxArgs {
	case f.minArgs:
		return fmt.Sprint(f.minArgs)
	case unlimited:
		return fmt.Sprint("at least ", f.minArgs)
	default:
		return fmt.Sprint(f.minArgs, " or ", f.maxArgs)
	}
}

func (c *compiler) multiIf(args []parser.Expr) node {
	if len(args)%2 == 0 {
		return c.refuse(args[len(args)-1].Pos(), "multiIf has no result for when no condition holds", "add one as the last argument")
	}

	return choose(c.compileAll(args))
}

// orNull gives null for text that a conversion refuses.
func orNull(convert operation) operation {
	return func(s *Scope, args []value.Value) value.Value {
		result := convert(s, args)
		if s.err != nil && args[0].IsText() {
			result, s.err = null, nil
		}

		return result
	}
}
