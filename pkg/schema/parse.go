package schema

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// ParseType reads a ClickHouse type name. A well-formed name that the model
// lacks gives an Unsupported type, not an error.
func ParseType(name string) (Type, error) {
	t, err := parseType(name)
	if err != nil {
		return Type{}, fmt.Errorf("type %q: %w", name, err)
	}

	return t, nil
}

var simpleTypes = func() map[string]Type {
	types := map[string]Type{
		"Float32": {Kind: Float, Size: 4}, "Float64": {Kind: Float, Size: 8}, "Boolean": {Kind: Bool},
		"Decimal": {Kind: Decimal, Precision: 10}, "DateTime64": {Kind: DateTime64, Scale: 3},
	}

	for _, kind := range []Kind{Nothing, Bool, String, UUID, Date, Date32, DateTime, IPv4, IPv6, JSON} {
		types[plainNames[kind]] = Type{Kind: kind}
	}

	for size := 1; size <= 32; size *= 2 {
		types["Int"+strconv.Itoa(size*8)] = Type{Kind: Int, Size: size}
		types["UInt"+strconv.Itoa(size*8)] = Type{Kind: UInt, Size: size}
	}

	maps.Copy(types, specialTypes())

	return types
}()

var decimalPrecisions = map[string]string{"Decimal32": "9", "Decimal64": "18", "Decimal128": "38", "Decimal256": "76"}

func parseType(text string) (Type, error) {
	text = strings.TrimSpace(text)
	name, rest, hasArgs := strings.Cut(text, "(")

	name = strings.TrimSpace(name)
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return !isNameRune(r) }) {
		return Type{}, fmt.Errorf("%q is not a type name", name)
	}

	if !hasArgs {
		if t, ok := simpleTypes[name]; ok {
			return t, nil
		}

		return Type{Kind: Unsupported, Spelling: text}, nil
	}

	args, err := splitArguments(rest)
	if err != nil {
		return Type{}, err
	}

	switch name {
	case "Nullable", "LowCardinality", "Array":
		return parseWrapper(name, args)
	case "SimpleAggregateFunction":
		if len(args) != 2 {
			return Type{}, errors.New("SimpleAggregateFunction takes a function and a type")
		}

		return parseType(args[1])
	case "Map":
		fields, err := parseFields(args)
		if err == nil && len(fields) != 2 {
			err = errors.New("a Map takes a key type and a value type")
		}

		return Type{Kind: Map, Fields: fields}, err
	case "Tuple":
		fields, err := parseFields(args)
		return Type{Kind: Tuple, Fields: fields}, err
	case "Nested":
		fields, err := parseFields(args)
		return ArrayOf(Type{Kind: Tuple, Fields: fields}), err
	case "Decimal":
		return parseDecimal(args)
	case "Decimal32", "Decimal64", "Decimal128", "Decimal256":
		return parseDecimal(append([]string{decimalPrecisions[name]}, args...))
	case "FixedString":
		size, err := parseBounded(strings.Join(args, ","), "length", 1, 1<<24)
		return Type{Kind: FixedString, Size: size}, err
	case "DateTime", "DateTime64":
		return parseDateTime(name, args)
	case "Enum", "Enum8", "Enum16":
		return parseEnum(name, args)
	case "Variant":
		return parseVariant(text, args)
	case "Dynamic":
		return Type{Kind: Dynamic, Spelling: text}, nil
	case "Time64":
		return parseClock(text, args)
	case "JSON":
		return Type{Kind: JSON, Spelling: text}, nil
	default:
		return Type{Kind: Unsupported, Spelling: text}, nil
	}
}

func isNameRune(r rune) bool {
	return r == '_' || r >= '0' && r <= '9' || r|0x20 >= 'a' && r|0x20 <= 'z'
}

// splitArguments splits the text after an opening parenthesis at its outermost commas.
func splitArguments(text string) ([]string, error) {
	var args []string
	depth, start := 0, 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\'', '`', '"':
			_, rest, err := unquote(text[i:])
			if err != nil {
				return nil, err
			}

			i = len(text) - len(rest) - 1
		case '(':
			depth++
		case ',':
			if depth == 0 {
				args = append(args, strings.TrimSpace(text[start:i]))
				start = i + 1
			}
		case ')':
			depth--
			if depth >= 0 {
				continue
			}

			if i != len(text)-1 {
				return nil, fmt.Errorf("unexpected %q after the closing parenthesis", text[i+1:])
			}

			if last := strings.TrimSpace(text[start:i]); last != "" || len(args) > 0 {
				args = append(args, last)
			}

			return args, nil
		}
	}

	return nil, errors.New("a parenthesis is not closed")
}

var escapes = map[byte]byte{'n': '\n', 't': '\t', 'r': '\r', 'b': '\b', 'f': '\f', '0': 0, 'a': '\a', 'v': '\v'}

// unquote reads the quoted text that s starts with.
func unquote(s string) (text, rest string, err error) {
	if s == "" || !strings.ContainsRune("'`\"", rune(s[0])) {
		return "", "", fmt.Errorf("%q must be quoted", s)
	}

	var out []byte
	for i := 1; i < len(s); i++ {
		c := s[i]
		switch {
		case c == s[0] && i+1 < len(s) && s[i+1] == c:
			i++
		case c == s[0]:
			return string(out), s[i+1:], nil
		case c == '\\' && i+1 < len(s):
			i++
			c = s[i]
			if escaped, ok := escapes[c]; ok {
				c = escaped
			} else if code, err := strconv.ParseUint(s[i+1:min(i+3, len(s))], 16, 8); c == 'x' && err == nil {
				c = byte(code)
				i += 2
			}
		}

		out = append(out, c)
	}

	return "", "", errors.New("a quote is not closed")
}

func parseWrapper(name string, args []string) (Type, error) {
	if len(args) != 1 {
		return Type{}, fmt.Errorf("%s takes one type", name)
	}

	t, err := parseType(args[0])
	switch name {
	case "Nullable":
		t.Nullable = true
	case "LowCardinality":
		t.LowCardinality = true
	default:
		t = ArrayOf(t)
	}

	return t, err
}

func parseFields(args []string) ([]Field, error) {
	fields := make([]Field, len(args))
	for i, arg := range args {
		if name, rest, err := unquote(arg); err == nil {
			fields[i].Name, arg = name, rest
		} else if end := strings.IndexAny(arg, " \n\t("); end > 0 && !strings.HasPrefix(strings.TrimSpace(arg[end:]), "(") {
			fields[i].Name, arg = arg[:end], arg[end:]
		}

		var err error
		if fields[i].Type, err = parseType(arg); err != nil {
			return nil, err
		}
	}

	return fields, nil
}

func parseBounded(text, what string, low, high int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < low || n > high {
		return 0, fmt.Errorf("the %s must be a whole number from %d to %d", what, low, high)
	}

	return n, nil
}

func parseDecimal(args []string) (t Type, err error) {
	if len(args) == 0 || len(args) > 2 {
		return t, errors.New("a Decimal takes a precision and a scale")
	}

	t.Kind = Decimal

	if t.Precision, err = parseBounded(args[0], "precision", 1, 76); err == nil && len(args) == 2 {
		t.Scale, err = parseBounded(args[1], "scale", 0, t.Precision)
	}

	return t, err
}

func parseDateTime(name string, args []string) (t Type, err error) {
	t = simpleTypes[name]
	if t.Kind == DateTime64 && len(args) > 0 {
		if t.Scale, err = parseBounded(args[0], "precision", 0, 9); err != nil {
			return t, err
		}

		args = args[1:]
	}

	if len(args) > 1 {
		return t, fmt.Errorf("%s has too many arguments", name)
	}

	if len(args) == 1 {
		t.Zone, _, err = unquote(args[0])
	}

	return t, err
}

func parseEnum(name string, args []string) (Type, error) {
	t := Type{Kind: Enum, Size: 1}
	if len(args) == 0 {
		return t, errors.New("an Enum needs a label")
	}

	value := 0
	for _, arg := range args {
		label, rest, err := unquote(arg)
		if err != nil {
			return t, err
		}

		value++
		if number, numbered := strings.CutPrefix(strings.TrimSpace(rest), "="); numbered {
			if value, err = parseBounded(number, "value of a label", -1<<15, 1<<15-1); err != nil {
				return t, err
			}
		}

		if name == "Enum16" || value != int(int8(value)) {
			t.Size = 2
		}

		t.Labels = append(t.Labels, Label{Name: label, Value: int16(value)})
	}

	if name == "Enum8" && t.Size == 2 {
		return t, errors.New("an Enum8 holds values from -128 to 127")
	}

	slices.SortFunc(t.Labels, func(a, b Label) int { return cmp.Compare(a.Value, b.Value) })

	return t, nil
}
