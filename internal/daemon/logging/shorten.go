package logging

import (
	"fmt"

	"go.uber.org/zap"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"

	"github.com/sinkd/sinkd/internal/display"
)

// maxLine is what collectors of logs take without cutting a line, which would spoil its JSON.
const maxLine = 2000

// shortener cuts the middle out of the texts of a line that is too long. Schemas and records can make them any length.
type shortener struct{ zapcore.Encoder }

func (s shortener) Clone() zapcore.Encoder { return shortener{s.Encoder.Clone()} }

func (s shortener) EncodeEntry(entry zapcore.Entry, fields []zapcore.Field) (*buffer.Buffer, error) {
	const minText = 32

	line, err := s.Encoder.EncodeEntry(entry, fields)
	for limit := maxLine * 3 / 4; err == nil && escapedSize(line.Bytes()) > maxLine && limit >= minText; limit /= 2 {
		line.Free()

		entry.Message = display.ShortenTo(entry.Message, limit)
		line, err = s.Encoder.EncodeEntry(entry, shortenFields(fields, limit))
	}

	return line, err
}

func shortenFields(fields []zapcore.Field, limit int) (short []zapcore.Field) {
	for _, field := range fields {
		values := zapcore.NewMapObjectEncoder()
		field.AddTo(values)

		if text := fmt.Sprint(values.Fields[field.Key]); len(text) > limit {
			field = zap.String(field.Key, display.ShortenTo(text, limit))
		}

		short = append(short, field)
	}

	return short
}

func escapedSize(line []byte) int {
	var size byteCounter
	_, _ = escaper{&size}.Write(line) // counting cannot fail

	return int(size)
}

type byteCounter int

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}
