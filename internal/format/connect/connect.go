// Package connect reads JSON as Kafka Connect's converter writes it, {"schema": ..., "payload": ...},
// and leaves any other JSON to the bare format.
package connect

import (
	"bytes"
	"context"
	"errors"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/internal/format/schemacache"
	"github.com/sinkd/sinkd/internal/kafka/registry"
)

// New returns the format of JSON messages: bare, with an inline schema, or framed with a JSON Schema's id.
func New(maxDepth int) format.Format { return &envelopes{bare: &json.Bare{MaxDepth: maxDepth}} }

type envelopes struct {
	bare *json.Bare
	// schemas are keyed by their bytes, so that none is parsed twice.
	schemas schemacache.Cache[string, *inlineSchema]
}

// inlineSchema is the value of a member named schema, parsed.
type inlineSchema struct {
	text string
	// shape is nil if the value is not a Connect schema.
	shape *shape
}

func (e *envelopes) NewReader() format.Reader {
	// Each level of a payload takes two in its schema: a list of fields, and a field.
	return &reader{envelopes: e, scanner: json.Scanner{MaxDepth: 2*e.bare.MaxDepth + 4}}
}

const maxRecent = 16

type reader struct {
	*envelopes
	scanner json.Scanner
	recent  []*inlineSchema // latest first

	// head is all that came before the payload in the last envelope of headShape.
	head      []byte
	headShape *shape
}

const schemaKey, payloadKey = `"schema"`, `"payload"`

func (r *reader) Open(ctx context.Context, message []byte, _ *format.Origin) (format.Shape, []byte, error) {
	// Most plain records show by their first key's first letter that they are no envelope.
	if len(message) > 2 && string(message[:2]) == `{"` && message[2] != schemaKey[1] && message[2] != payloadKey[1] {
		return r.bare, message, nil
	}

	// Most envelopes begin exactly as the last one did, and end in two braces.
	if len(r.head) > 0 && bytes.HasPrefix(message, r.head) {
		if rest := message[len(r.head):]; json.At(rest, 0) == '{' && bytes.HasSuffix(rest, []byte("}}")) {
			return r.headShape, rest[:len(rest)-1], nil
		}
	}

	return r.split(ctx, message)
}

func (r *reader) split(ctx context.Context, message []byte) (format.Shape, []byte, error) {
	i := json.Start(message)
	if json.At(message, i) != '{' {
		return r.openOther(message)
	}

	i = json.Space(message, i+1)
	var parts envelope

	var ok bool
	if value := after(message, i, schemaKey); value > 0 {
		parts, ok = r.splitSchemaFirst(message, value)
	} else if value := after(message, i, payloadKey); value > 0 {
		parts, ok = r.splitPayloadFirst(message, value)
	}

	switch {
	case !ok:
		return r.bare, message, nil
	case string(parts.schema) == "null":
		return r.bare, parts.payload, nil
	case parts.known == nil:
		var err error
		if parts.known, err = r.learn(ctx, string(parts.schema)); err != nil {
			return nil, nil, err
		}
	}

	if parts.known.shape == nil {
		return r.bare, message, nil
	}

	r.rememberHead(message[:parts.payloadAt], parts.known.shape)

	return parts.known.shape, parts.payload, nil
}

// rememberHead waits for a shape to come twice in a row, so that schemas which take turns are not copied.
func (r *reader) rememberHead(head []byte, of *shape) {
	if of != r.headShape {
		r.head, r.headShape = r.head[:0], of
		return
	}

	r.head = append(r.head[:0], head...)
}

var errFramedBinary = errors.New("the record starts with a schema id, and what follows is not JSON; set format to avro or protobuf")

// openOther takes the framing off JSON that was written for a registry's JSON Schema.
func (r *reader) openOther(message []byte) (format.Shape, []byte, error) {
	frame, err := registry.CutPrefix(message)
	if errors.Is(err, registry.ErrGlue) {
		return nil, nil, err
	}

	if err != nil {
		return r.bare, message, nil
	}

	body := frame.Body
	if start := json.Start(body); json.At(body, start) != '{' {
		if end, err := r.scanner.Skip(body, start, 0); err != nil || json.Space(body, end) != len(body) {
			return nil, nil, errFramedBinary
		}
	}

	return r.bare, body, nil
}

type envelope struct {
	schema, payload []byte
	known           *inlineSchema // if the schema is a recent one
	// payloadAt is 0 unless the payload follows the schema.
	payloadAt int
}

// after returns the index of the value whose key is at i, or 0 if the key is another.
func after(message []byte, i int, key string) int {
	if len(message)-i < len(key) || string(message[i:i+len(key)]) != key {
		return 0
	}

	i = json.Space(message, i+len(key))
	if json.At(message, i) != ':' {
		return 0
	}

	return json.Space(message, i+1)
}

// afterComma is after, for the member that follows the value that ends at i.
func afterComma(message []byte, i int, key string) int {
	i = json.Space(message, i)
	if json.At(message, i) != ',' {
		return 0
	}

	return after(message, json.Space(message, i+1), key)
}

// closesAt reports whether the message's outermost object has nothing more after i.
func closesAt(message []byte, i int) bool {
	i = json.Space(message, i)
	return json.At(message, i) == '}' && json.Space(message, i+1) == len(message)
}

func (r *reader) splitSchemaFirst(message []byte, i int) (envelope, bool) {
	parts, ok := r.schemaAt(message, i)
	if !ok {
		return parts, false
	}

	i = afterComma(message, i+len(parts.schema), payloadKey)
	if i == 0 {
		return parts, false
	}

	// If the rest ends in two closing braces, it is taken for the payload unread. The walker will find any fault in it.
	rest, closed := bytes.CutSuffix(bytes.TrimRight(message[i:], " \t\r\n"), []byte{'}'})
	parts.payload, parts.payloadAt = bytes.TrimRight(rest, " \t\r\n"), i
	if closed && parts.schema[0] == '{' && json.At(parts.payload, len(parts.payload)-1) == '}' {
		return parts, true
	}

	end, err := r.scanner.Skip(message, i, 0)

	return parts, err == nil && closesAt(message, end)
}

func (r *reader) splitPayloadFirst(message []byte, start int) (parts envelope, ok bool) {
	// Looking for the key is far cheaper than skipping the payload of every plain record.
	if !bytes.Contains(message[start:], []byte(schemaKey)) {
		return parts, false
	}

	end, err := r.scanner.Skip(message, start, 0)
	if err != nil {
		return parts, false
	}

	i := afterComma(message, end, schemaKey)
	if i == 0 {
		return parts, false
	}

	parts, ok = r.schemaAt(message, i)
	parts.payload = message[start:end]

	return parts, ok && closesAt(message, i+len(parts.schema))
}

// schemaAt finds the end of the null or object at i: by comparison if it is a recent one.
func (r *reader) schemaAt(message []byte, i int) (envelope, bool) {
	rest := message[i:]
	for place, k := range r.recent {
		if len(rest) >= len(k.text) && string(rest[:len(k.text)]) == k.text {
			r.promote(k, place)
			return envelope{schema: rest[:len(k.text)], known: k}, true
		}
	}

	if first := json.At(rest, 0); first != '{' && first != 'n' {
		return envelope{}, false
	}

	end, err := r.scanner.Skip(rest, 0, 0)

	return envelope{schema: rest[:end]}, err == nil
}

// promote moves a schema to the front of the recent ones.
func (r *reader) promote(k *inlineSchema, from int) {
	copy(r.recent[1:], r.recent[:from])
	r.recent[0] = k
}

func (r *reader) learn(ctx context.Context, text string) (*inlineSchema, error) {
	k, err := r.schemas.Get(ctx, text, func(context.Context) (*inlineSchema, int, error) {
		s, err := compile(text, r.bare)
		return &inlineSchema{text: text, shape: s}, weightPerByte * len(text), err
	})
	if err != nil {
		return nil, err
	}

	if len(r.recent) < maxRecent {
		r.recent = append(r.recent, nil)
	}

	r.promote(k, len(r.recent)-1)

	return k, nil
}
