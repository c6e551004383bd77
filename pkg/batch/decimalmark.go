package batch

import (
	"bytes"
	"regexp"
	"strings"
)

// DecimalMark is what is known of the character before the fraction, in numbers that come as cells of CSV.
type DecimalMark uint8

// The decimal marks.
const (
	// anyMark reads each number as its spelling suggests, and 1.000 as JSON would.
	anyMark DecimalMark = iota
	// UnknownMark takes either mark, but refuses 1.000 and 1,000.
	UnknownMark
	// LikelyPoint reads 1.000 as 1, and refuses each number that puts this in doubt, such as 12,5 or 1,000.
	LikelyPoint
	PointMark
	CommaMark
)

// pointGroups has no other reading once the decimal mark is known to be a comma.
var pointGroups = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(?:\.\d{3})+$`)

// byDecimalMark returns a number as JSON spells it, or nil if the decimal mark has no bearing on how the text is read.
func (c *cell) byDecimalMark(text []byte) ([]byte, error) {
	mark := c.builder.rules.DecimalMark
	hasPoint, hasComma := bytes.IndexByte(text, '.') >= 0, bytes.IndexByte(text, ',') >= 0

	switch {
	case mark == UnknownMark && hasTwoReadings(text), mark == LikelyPoint && hasComma && hasTwoReadings(text):
		return nil, c.fail(`%s may have a fraction or a group of thousands; set csv.decimal_mark to "." or ","`, excerpt(text))
	case mark == UnknownMark:
		return nil, nil
	case mark == CommaMark && (hasPoint || hasComma):
		return c.readWithMark(text, ",")
	case hasComma || hasPoint && bytes.Count(text, []byte(".")) > 1:
		return c.readWithMark(text, ".")
	default:
		return nil, nil
	}
}

// readWithMark refuses text that is a number only with the other mark.
func (c *cell) readWithMark(text []byte, mark string) ([]byte, error) {
	if len(text) > maxSpellingLength {
		return nil, c.fail("%s is too long for a number whose digits may be grouped; make the column a String in schema.columns", excerpt(text))
	}

	spelled := strings.Replace(string(text), "−", "-", 1)
	if mark == "," && pointGroups.MatchString(spelled) {
		return ungroup(spelled, mark), nil
	}

	for _, way := range groupedNumbers {
		if way.mark == mark && way.pattern.MatchString(spelled) {
			return ungroup(spelled, mark), nil
		}
	}

	if respellNumber(text) == nil {
		return nil, nil
	}

	return nil, c.fail("%s is not a number with the decimal mark %q; set csv.decimal_mark to the one that the records have", excerpt(text), mark)
}

// hasTwoReadings reports whether text has one to three digits, a point or a comma, and three more.
func hasTwoReadings(text []byte) bool {
	whole, rest := leadingDigits(bytes.TrimLeft(text, "+-−"))
	if len(whole) == 0 || len(whole) > 3 || whole[0] == '0' || len(rest) != 4 || rest[0] != '.' && rest[0] != ',' {
		return false
	}

	group, _ := leadingDigits(rest[1:])

	return len(group) == 3
}

// markedNumber is quotedNumber for a format that has a decimal mark. It reports false if that has no bearing on the text.
func (c *cell) markedNumber(text []byte, numbers Appender) (isRead bool, _ error) {
	usual, err := c.byDecimalMark(text)
	if usual == nil {
		return err != nil, err
	}

	// A decimal comma that the settings ask for is the format's own spelling, which groups of digits are not.
	isRespelled := len(usual) != len(text) || isOrnate(text)

	err = numbers.Number(usual)
	if c.reportsInexact && err == nil && isRespelled {
		c.inexact()
	}

	return true, err
}
