package batch

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sinkd/sinkd/pkg/schema"
)

// document writes a list or an object into its column as JSON text.
type document struct {
	cell
	inner *documentValue
	// checksText is set if bytes that are not UTF-8 are refused or replaced.
	checksText, replacesText bool
	escapesSurrogates        bool
}

func newDocument(c cell) document {
	d := document{cell: c, inner: &documentValue{c}}
	d.replacesText = c.typ.Content != schema.Binary && picks(c.builder.rules.ReplaceBadText, c.Refuser.Column)
	d.checksText = d.replacesText || c.typ.Content == schema.UTF8 || c.typ.Kind == schema.JSON
	d.escapesSurrogates = !d.replacesText && picks(c.builder.rules.EscapeSurrogates, c.Refuser.Column)

	return d
}

// mendText returns what to store for text that is not UTF-8.
func (d *document) mendText(text []byte) ([]byte, error) {
	if !d.replacesText {
		return nil, d.fail("%s is not valid UTF-8, which this column needs; set schema.on_bad_text to replace", excerpt(text))
	}

	d.adjusted(Replaced)

	return bytes.ToValidUTF8(text, []byte(string(utf8.RuneError))), nil
}

func (d *document) open(bracket byte) error {
	d.Data = append(d.Data, bracket)
	return nil
}

func (d *document) BeginObject() error                         { return d.open('{') }
func (d *document) Member(name []byte) (Appender, bool, error) { return d.inner.Member(name) }
func (d *document) Element() (Appender, error)                 { return d.inner.Element() }
func (d *document) EndObject() error                           { return d.close('}') }
func (d *document) EndList() error                             { return d.close(']') }

func (d *document) close(bracket byte) error {
	start := d.Start(d.Len)
	if d.escapesSurrogates {
		d.Data = escapeSurrogates(d.Data, start)
	}

	if d.checksText && !utf8.Valid(d.Data[start:]) {
		mended, err := d.mendText(d.Data[start:])
		if err != nil {
			return err
		}

		d.Data = append(d.Data[:start], mended...)
	}

	return d.end(append(d.Data, bracket))
}

func (d *document) endMended(text []byte) error {
	mended, err := d.mendText(text)
	if err != nil {
		return err
	}

	return d.end(append(d.Data, mended...))
}

// jsonAppender takes an object, or text that spells one. With UTF8 content it
// takes any JSON value; ClickHouse's JSON type holds objects only.
type jsonAppender struct{ document }

func (a *jsonAppender) BeginList() error {
	if a.typ.Content != schema.UTF8 {
		return a.Refuser.BeginList()
	}

	return a.open('[')
}

func (a *jsonAppender) JSON(text []byte) error {
	if text[0] != '{' && a.typ.Content != schema.UTF8 {
		return a.fail("%s is not an object, which %s needs", excerpt(text), a.Holds)
	}

	if err := a.checkNumbers(text); err != nil {
		return err
	}

	if !utf8.Valid(text) {
		return a.endMended(text)
	}

	return a.end(append(a.Data, text...))
}

func (a *jsonAppender) EndObject() error {
	if err := a.checkNumbers(a.Data[a.Start(a.Len):]); err != nil {
		return err
	}

	return a.close('}')
}

// checkNumbers looks for those that ClickHouse's JSON type would round or refuse, as it has only 64 bits for them.
func (a *jsonAppender) checkNumbers(text []byte) error {
	const safeLength = 15

	for i := 0; a.reportsInexact && i < len(text); i++ {
		if text[i] == '"' {
			i = closingQuote(text, i)
			continue
		}

		start := i
		for i < len(text) && isNumberByte(text[i], i > start) {
			i++
		}

		number := text[start:i]
		if len(number) > safeLength || bytes.ContainsAny(number, "eE") {
			if err := a.checkNumber(string(number)); err != nil {
				return err
			}
		}
	}

	return nil
}

func isNumberByte(c byte, within bool) bool {
	return c-'0' <= 9 || c == '-' || within && (c == '.' || c == '+' || c|0x20 == 'e')
}

func closingQuote(text []byte, opening int) int {
	i := opening + 1
	for ; i < len(text) && text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}

	return i
}

func (a *jsonAppender) checkNumber(number string) error {
	_, notSigned := strconv.ParseInt(number, 10, 64)

	_, notUnsigned := strconv.ParseUint(number, 10, 64)

	if notSigned == nil || notUnsigned == nil {
		return nil
	}

	v, err := strconv.ParseFloat(number, 64)
	if err != nil || !strings.ContainsAny(number, ".eE") {
		return a.fail("the number %.48s is out of range for %s", number, a.Holds)
	}

	if !sameDigits([]byte(number), strconv.AppendFloat(nil, v, 'e', -1, 64)) {
		a.inexact()
	}

	return nil
}

func (a *jsonAppender) Text(v []byte) error {
	if !json.Valid(v) {
		return a.fail("%s is not JSON, which %s needs%s", excerpt(v), a.Holds, nullValueRemedy(v))
	}

	return a.JSON(bytes.TrimSpace(v))
}

// documentValue writes every value inside a document. It needs no state: the
// last byte written says whether a comma is due.
type documentValue struct{ cell }

func (v *documentValue) set(data []byte) error {
	v.Data = data
	return nil
}

func (v *documentValue) Element() (Appender, error) {
	if last := v.Data[len(v.Data)-1]; last != '[' && last != '{' {
		v.Data = append(v.Data, ',')
	}

	return v, nil
}

func (v *documentValue) Member(name []byte) (Appender, bool, error) {
	// A format with a schema does not repeat names, so a short record can spell a long document.
	if err := v.charge(len(name)); err != nil {
		return nil, false, err
	}

	member, err := v.Element()
	v.Data = append(appendQuoted(v.Data, name), ':')

	return member, false, err
}

// SpelledMember adds a member whose name, from its opening quote to its colon, and whose value are spelled as JSON already.
// The value may be the start of one, or be empty and come next. nameSize is the length of the name itself.
func (v *documentValue) SpelledMember(name []byte, nameSize int, value []byte) error {
	if err := v.charge(nameSize); err != nil {
		return err
	}

	data := v.Data
	if data[len(data)-1] != '{' {
		data = append(data, ',')
	}

	v.Data = append(append(data, name...), value...)

	return nil
}

// SpellName returns a name for SpelledMember.
func (*documentValue) SpellName(name []byte) []byte { return append(appendQuoted(nil, name), ':') }

func (v *documentValue) BeginList() error         { return v.set(append(v.Data, '[')) }
func (v *documentValue) EndList() error           { return v.set(append(v.Data, ']')) }
func (v *documentValue) BeginObject() error       { return v.set(append(v.Data, '{')) }
func (v *documentValue) EndObject() error         { return v.set(append(v.Data, '}')) }
func (v *documentValue) Null() error              { return v.set(append(v.Data, "null"...)) }
func (v *documentValue) Bool(b bool) error        { return v.set(strconv.AppendBool(v.Data, b)) }
func (v *documentValue) Int(n int64) error        { return v.set(strconv.AppendInt(v.Data, n, 10)) }
func (v *documentValue) Number(text []byte) error { return v.set(append(v.Data, text...)) }
func (v *documentValue) Text(text []byte) error   { return v.set(appendQuoted(v.Data, text)) }

func (v *documentValue) Decimal(unscaled int64, scale int) error {
	return v.set(appendDecimal(v.Data, unscaled, scale))
}

func (v *documentValue) Float(f float64, bits int) error {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return v.set(append(appendFloat(append(v.Data, '"'), f, bits), '"'))
	}

	return v.set(appendFloat(v.Data, f, bits))
}

func (v *documentValue) Bytes(b []byte) error {
	return v.set(append(base64.StdEncoding.AppendEncode(append(v.Data, '"'), b), '"'))
}

func (v *documentValue) Time(ticks int64, unit Unit) error {
	return v.set(append(appendTime(append(v.Data, '"'), ticks, unit), '"'))
}

func (v *documentValue) Clock(ticks int64, unit Unit) error {
	return v.set(append(appendClock(append(v.Data, '"'), ticks, unit), '"'))
}

// plainWords returns how many leading bytes, in whole words, JSON needs no escape for.
func plainWords(text []byte) (n int) {
	for ; n+8 <= len(text); n += 8 {
		// Flipping one bit makes the quote the only printable byte below '!'.
		word := binary.LittleEndian.Uint64(text[n:])
		if (((word^eachByte*2)-eachByte*'!')|((word^eachByte*'\\')-eachByte))&^word&(eachByte*0x80) != 0 {
			break
		}
	}

	return n
}

func appendQuoted(data, text []byte) []byte {
	const hex = "0123456789abcdef"

	data = append(data, '"')

	copied := 0
	for i := plainWords(text); i < len(text); i++ {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}

		data, copied = append(data, text[copied:i]...), i+1

		switch {
		case c == '\n':
			data = append(data, '\\', 'n')
		case c < ' ':
			data = append(data, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			data = append(data, '\\', c)
		}
	}

	return append(append(data, text[copied:]...), '"')
}
