package protobuf

import (
	"context"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sinkd/sinkd/internal/format"
)

var errNotDelimited = errors.New("the record is not Protobuf messages that each follow their length; if it is one message, remove split")

// Delimited returns the format of records that hold messages of another, each after its length.
func Delimited(messages format.Format) format.Format { return delimited{messages} }

type delimited struct{ messages format.Format }

func (d delimited) NewReader() format.Reader { return splitter{d.messages.NewReader()} }

type splitter struct{ format.Reader }

// Open knows that it has one message, and so does not ask whether that could be several.
func (s splitter) Open(ctx context.Context, message []byte, from *format.Origin) (format.Shape, []byte, error) {
	if plain, ok := s.Reader.(unframed); ok {
		return plain.shape, message, nil
	}

	return s.Reader.Open(ctx, message, from)
}

func (splitter) Split(record []byte, visit func(message []byte) error) error {
	for len(record) > 0 {
		message, size := protowire.ConsumeBytes(record)
		if size < 0 {
			return errNotDelimited
		}

		if err := visit(message); err != nil {
			return err
		}

		record = record[size:]
	}

	return nil
}
