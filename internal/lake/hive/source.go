package hive

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A source is where a key's values come from, among one list of columns.
type source struct {
	Key
	// path is the index of a column, then of the members within it. It is empty if there is none.
	path  []int
	typ   schema.Type
	width int
	role  schema.Role

	// column is nil if the current batch has no values for the key.
	column *batch.Column
	// parser reads text and numbers as times, exactly as a time column would.
	parser *batch.Builder
	text   []byte
}

var (
	parsedTime   = schema.Type{Kind: schema.DateTime64, FullRange: true, Nullable: true}
	parsedTable  = schema.New("", []schema.Field{{Name: "time", Type: parsedTime}})
	positionRole = map[string]schema.Role{
		"_topic": schema.RoleTopic, "_partition": schema.RolePartition, "_offset": schema.RoleOffset, "_timestamp": schema.RoleTimestamp,
	}
)

func newSource(key Key, columns []schema.Field, zone *time.Location) source {
	s := source{Key: key, role: positionRole[key.Column]}

	path, field := locate(columns, key.Column)
	if field == nil || len(field.Type.Fields) > 0 {
		return s
	}

	s.path, s.typ, s.width, s.role = path, field.Type, field.Type.Width(), field.Role
	if key.period != nil && !slices.Contains([]schema.Kind{schema.Date, schema.Date32, schema.DateTime, schema.DateTime64}, s.typ.Kind) {
		s.parser = batch.NewBuilder(parsedTable, batch.Rules{Zone: zone})
	}

	return s
}

// locate finds a column by its whole name, or else a member by the parts between its dots.
func locate(fields []schema.Field, name string) ([]int, *schema.Field) {
	if i := schema.Find(fields, name); i >= 0 {
		return []int{i}, &fields[i]
	}

	for dot := range len(name) {
		if name[dot] != '.' {
			continue
		}

		if i := schema.Find(fields, name[:dot]); i >= 0 && fields[i].Type.Kind == schema.Tuple {
			if path, field := locate(fields[i].Type.Fields, name[dot+1:]); field != nil {
				return append([]int{i}, path...), field
			}
		}
	}

	return nil, nil
}

func (s *source) bind(b *batch.Batch) {
	s.column = nil

	if len(s.path) == 0 || b.Columns[s.path[0]].Len == 0 {
		return
	}

	s.column = &b.Columns[s.path[0]]
	for _, member := range s.path[1:] {
		s.column = &s.column.Children[member]
	}
}

// raw returns the record's own value in a row.
func (s *source) raw(row int) (value []byte, ok bool) {
	switch {
	case s.column == nil || s.column.Mark(row) != batch.Present:
		return nil, false
	case s.width == 0:
		return s.column.Bytes(row), true
	default:
		return s.column.Data[row*s.width:][:s.width], true
	}
}

// appendIdentity appends bytes that are equal only for rows with the same folder.
func (s *source) appendIdentity(dst []byte, b *batch.Batch, row int, times []int64, nth int) []byte {
	if s.period != nil {
		number := int64(noTime)
		if times[nth] != noTime {
			number = s.period.number(time.Unix(times[nth], 0).UTC())
		}

		return binary.LittleEndian.AppendUint64(dst, uint64(number))
	}

	value, own := s.raw(row)
	if !own {
		value = s.position(b, row)
		dst = append(dst, 0)
	}

	return append(binary.AppendUvarint(dst, uint64(len(value))+1), value...)
}

// spell returns the row's value as text, which is empty if there is none.
func (s *source) spell(b *batch.Batch, row int, times []int64, nth int) []byte {
	if s.period != nil {
		if times[nth] == noTime {
			return nil
		}

		return time.Unix(times[nth], 0).UTC().AppendFormat(s.text[:0], s.period.layout)
	}

	if value, own := s.raw(row); own {
		return lake.AppendText(s.text[:0], &s.typ, value)
	}

	return s.position(b, row)
}

func (s *source) position(b *batch.Batch, row int) []byte {
	s.text = s.text[:0]
	switch s.role {
	case schema.RoleTopic:
		s.text = append(s.text, b.Topic...)
	case schema.RolePartition:
		s.text = strconv.AppendInt(s.text, int64(b.Partition), 10)
	case schema.RoleOffset:
		s.text = strconv.AppendInt(s.text, b.Offsets[row], 10)
	case schema.RoleTimestamp:
		s.text = strconv.AppendInt(s.text, b.Timestamps[row], 10)
	}

	return s.text
}

// noTime is before the first year that a folder can have.
const noTime = -1 << 62

// appendTimes appends each row's time, in seconds since 1970.
func (s *source) appendTimes(times []int64, rows batch.Rows) []int64 {
	var parsed *batch.Column
	if s.parser != nil && s.column != nil {
		b := s.parse(rows)
		defer b.Release()

		parsed = &b.Columns[0]
	}

	for row := rows.From; row < rows.To; row++ {
		seconds, nth := int64(noTime), row-rows.From
		switch value, own := s.raw(row); {
		case !own:
			if millis := rows.Batch.Timestamps[row]; s.role == schema.RoleTimestamp && millis >= 0 && millis/1000 <= endOf9999 {
				seconds = millis / 1000
			}
		case parsed == nil:
			seconds = lake.Time(&s.typ, value).Unix()
		case parsed.Len > 0 && parsed.Mark(nth) == batch.Present:
			seconds = lake.Signed(parsed.Data[nth*8:][:8])
		}

		times = append(times, seconds)
	}

	return times
}

func (s *source) parse(rows batch.Rows) *batch.Batch {
	column := s.parser.Column(0)
	for row := rows.From; row < rows.To; row++ {
		if value, own := s.raw(row); own && s.parseOne(column, value) != nil {
			s.parser.Rollback()
		}

		_ = s.parser.EndRow(0, 0) // it fails only for a second value
	}

	parsed, _ := s.parser.Seal()

	return parsed
}

func (s *source) parseOne(column batch.Appender, value []byte) error {
	switch {
	case s.typ.Kind == schema.Int && s.width <= 8:
		return column.Int(lake.Signed(value))
	case s.typ.Kind == schema.Float: // as text, 1.7e+09 could be the start of a date
		s.text = lake.AppendText(s.text[:0], &s.typ, value)
		return column.Number(s.text)
	case s.typ.Kind == schema.JSON:
		value = bytes.Trim(value, `"`)
	case s.typ.Kind != schema.String:
		s.text = lake.AppendText(s.text[:0], &s.typ, value)
		value = s.text
	}

	if len(value) == len(time.DateOnly) && (value[4] == '-' || value[4] == '/') {
		// A date is the same in every zone.
		s.text = append(append(s.text[:0], value...), 'Z')
		value = s.text
	}

	return column.Text(value)
}
