package registry

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/sinkd/sinkd/internal/format"
)

// Encoding is what differs between the formats whose schemas are in a registry.
type Encoding interface {
	// Unframe takes a message apart. It allocates nothing.
	Unframe(message []byte, from *format.Origin) (Frame, error)
	// Shape returns the shape of the messages that have a frame.
	Shape(ctx context.Context, frame Frame, from *format.Origin) (format.Shape, error)
}

// maxShapes bounds the shapes that one reader holds on to.
const maxShapes = 32

// NewReader returns a reader that asks the encoding for each shape once.
func NewReader(encoding Encoding) format.Reader {
	return &reader{encoding: encoding, shapes: map[string]format.Shape{}}
}

type reader struct {
	encoding Encoding

	// shapes are those of one topic, by frameKey. In another topic's context the same id may be another schema.
	topic  string
	shapes map[string]format.Shape
	key    []byte

	// last, unless it is nil, is the shape of the messages that start with prefix.
	last   format.Shape
	prefix []byte
}

func (r *reader) Open(ctx context.Context, message []byte, from *format.Origin) (format.Shape, []byte, error) {
	if from.Topic != r.topic {
		r.topic, r.last = from.Topic, nil
		clear(r.shapes)
	}

	if r.last != nil && bytes.HasPrefix(message, r.prefix) && !InHeaders(from) {
		return r.last, message[len(r.prefix):], nil
	}

	return r.openOther(ctx, message, from)
}

func (r *reader) openOther(ctx context.Context, message []byte, from *format.Origin) (format.Shape, []byte, error) {
	frame, err := r.encoding.Unframe(message, from)
	if err != nil {
		return nil, nil, err
	}

	r.key = frameKey(r.key[:0], &frame)

	shape := r.shapes[string(r.key)]
	if shape == nil {
		shape, err = r.encoding.Shape(ctx, frame, from)
		if err != nil {
			return nil, nil, err
		}

		if len(r.shapes) == maxShapes {
			clear(r.shapes)
		}

		r.shapes[string(r.key)] = shape
	}

	r.last = nil
	if !frame.InHeader && !frame.Unmarked {
		r.last = shape
		r.prefix = append(r.prefix[:0], message[:len(message)-len(frame.Body)]...)
	}

	return shape, frame.Body, nil
}

// frameKey appends all of a frame that decides its shape.
func frameKey(key []byte, frame *Frame) []byte {
	key = append(key, byte(frame.ID.Kind), byte(len(frame.Indexes)))
	key = binary.BigEndian.AppendUint64(key, frame.ID.Number)
	key = append(key, frame.ID.GUID[:]...)
	key = append(key, frame.Indexes...)

	return append(key, frame.Name...)
}
