package design

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// plainNumber leaves out what is more likely a code: a leading zero or plus, an exponent, or more digits than an Int64 has.
	plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d{0,17})(\.\d+)?$`)
	// mayBeThousands is how 1234 is written where a comma is the decimal mark.
	mayBeThousands = regexp.MustCompile(`^-?[1-9]\d{0,2}(\.\d{3})?$`)
)

// ReadCells takes the texts of a CSV column for numbers or booleans, if that is what all of them spell.
// It reports whether any of those numbers has a decimal point.
func (p *Profile) ReadCells(delimiter string) (hasPoints bool) {
	for _, f := range p.root.members {
		values := slices.DeleteFunc(slices.Clone(f.texts), isMarker)

		switch {
		case len(values) == 0:
			continue
		case countIf(values, isBoolWord) == len(values):
			f.bools = len(values)
		case countIf(values, plainNumber.MatchString) == len(values) && (delimiter == "," || !isAmbiguous(values)):
			f.numbers = values
			hasPoints = hasPoints || slices.ContainsFunc(values, hasPoint)
		default:
			continue
		}

		f.texts = slices.DeleteFunc(f.texts, func(text string) bool { return !isMarker(text) })
		f.cameAsText = true
	}

	return hasPoints
}

// isBoolWord takes no other case, which a Bool would not give back.
func isBoolWord(text string) bool {
	return text == "true" || text == "false"
}

func hasPoint(number string) bool { return strings.Contains(number, ".") }

func isAmbiguous(numbers []string) bool {
	return slices.ContainsFunc(numbers, hasPoint) && countIf(numbers, mayBeThousands.MatchString) == len(numbers)
}

// fixedPointChoice is for cells that are all padded to one number of digits after the point, as amounts of money are.
func fixedPointChoice(f *field) (_ choice, isFixed bool) {
	const maxScale, maxLength = 9, 18

	if !f.cameAsText || len(f.numbers) == 0 {
		return choice{}, false
	}

	scaleOf := func(number string) int {
		_, fraction, _ := strings.Cut(number, ".")
		return len(fraction)
	}

	scale := scaleOf(f.numbers[0])
	fits := func(number string) bool { return scaleOf(number) == scale && len(number) <= maxLength }
	chosen := choice{nullable(fmt.Sprintf("Decimal(18, %d)", scale)), codecPlain, "numbers with a fixed point", false}

	return chosen, scale > 0 && scale <= maxScale && countIf(f.numbers, fits) == len(f.numbers)
}
