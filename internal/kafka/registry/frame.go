package registry

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/sinkd/sinkd/internal/format"
)

// IDKind says which of a registry's numberings an id belongs to.
type IDKind uint8

// The kinds of id.
const (
	// ShortID is the 4 bytes of Confluent's framing, which Apicurio 3 writes too.
	ShortID IDKind = iota
	// LongID is the 8 bytes of Apicurio 2's framing.
	LongID
	// GUID, GlobalID and ContentID come in headers: the first is Confluent's, and the others are Apicurio's.
	GUID
	GlobalID
	ContentID
)

// ID names a schema in a registry.
type ID struct {
	Kind   IDKind
	Number uint64
	GUID   uuid.UUID
}

func (id ID) String() string {
	if id.Kind == GUID {
		return id.GUID.String()
	}

	return fmt.Sprint(id.Number)
}

// Frame is a message taken apart.
type Frame struct {
	ID   ID
	Body []byte
	// InHeader is set if the id came in a header, so that Body began as the whole message.
	InHeader bool
	// Indexes or Name choose one of a Protobuf schema's messages.
	Indexes, Name []byte
	// Unmarked is set if neither came before Body, where the next message with this id may have one.
	Unmarked bool
}

// The first byte of each framing, and the lengths of the framings.
const (
	magicID, magicGUID, magicGlue = 0, 1, 3

	shortPrefix, longPrefix, guidPrefix, gluePrefix = 5, 9, 17, 18
)

var (
	errUnframed = errors.New("the record does not start with a zero byte and a schema id, and has none in a header; " +
		"for records written with no registry, set schema.file")
	errLooksLikeJSON = errors.New("the record starts like JSON, not with a zero byte and a schema id; set format: json")
	errSingleObject  = errors.New("the record is in Avro's single-object encoding, which sinkd does not read; " +
		"have the producer use Confluent's framing")

	// ErrGlue is a message that was written for AWS Glue's registry.
	ErrGlue = errors.New("the record is framed for AWS Glue Schema Registry, which sinkd does not read; " +
		"have the producer use a registry that speaks Confluent's or Apicurio's API")
)

// Unframe finds a message's schema id. A header comes first, since bare Avro can start like a framing.
func Unframe(message []byte, from *format.Origin) (Frame, error) {
	frame, found := fromHeaders(from)
	if found {
		frame.Body = message
		return frame, nil
	}

	return CutPrefix(message)
}

// CutPrefix is Unframe with no regard to headers.
func CutPrefix(message []byte) (Frame, error) {
	switch {
	case len(message) >= shortPrefix && message[0] == magicID:
		return cutID(message), nil
	case len(message) > 0 && message[0] == '{':
		return Frame{}, errLooksLikeJSON
	case len(message) >= gluePrefix && message[0] == magicGlue && (message[1] == 0 || message[1] == 5): // plain, or zlib
		return Frame{}, ErrGlue
	case len(message) >= 2 && message[0] == 0xc3 && message[1] == 1:
		return Frame{}, errSingleObject
	}

	return Frame{}, errUnframed
}

// cutID tells the two widths of id apart by the first four bytes: ids count from 1, and never reach 2³².
func cutID(message []byte) Frame {
	short := binary.BigEndian.Uint32(message[1:])
	if short == 0 && len(message) >= longPrefix {
		return Frame{ID: ID{Kind: LongID, Number: binary.BigEndian.Uint64(message[1:])}, Body: message[longPrefix:]}
	}

	return Frame{ID: ID{Number: uint64(short)}, Body: message[shortPrefix:]}
}

// headerNames are the headers in which serializers describe a value, or a key.
type headerNames struct{ confluent, globalID, contentID, messageName string }

var (
	valueHeaders = headerNames{"__value_schema_id", "apicurio.value.globalId", "apicurio.value.contentId", "apicurio.protobuf.type"}
	keyHeaders   = headerNames{"__key_schema_id", "apicurio.key.globalId", "apicurio.key.contentId", "apicurio.protobuf.type.key"}
)

// InHeaders reports whether the record's headers give the message a schema id.
func InHeaders(from *format.Origin) bool {
	if !from.HasHeaders() {
		return false
	}

	_, found := fromHeaders(from)

	return found
}

// fromHeaders takes the last id, as serializers add theirs to any that the record was forwarded with.
func fromHeaders(from *format.Origin) (frame Frame, found bool) {
	if !from.HasHeaders() {
		return frame, false
	}

	names := &valueHeaders
	if from.IsKey {
		names = &keyHeaders
	}

	from.Record.EachHeader(func(name, value []byte) bool {
		switch string(name) {
		case names.confluent:
			frame.ID, frame.Indexes, found = confluentHeader(value)
		case names.globalID:
			frame.ID, found = apicurioHeader(GlobalID, value)
		case names.contentID:
			frame.ID, found = apicurioHeader(ContentID, value)
		case names.messageName:
			frame.Name = value
		}

		return true
	})

	frame.InHeader = found

	return frame, found
}

func confluentHeader(value []byte) (id ID, indexes []byte, ok bool) {
	switch {
	case len(value) >= guidPrefix && value[0] == magicGUID:
		return ID{Kind: GUID, GUID: uuid.UUID(value[1:guidPrefix])}, value[guidPrefix:], true
	case len(value) >= shortPrefix && value[0] == magicID:
		return ID{Number: uint64(binary.BigEndian.Uint32(value[1:]))}, value[shortPrefix:], true
	}

	return id, nil, false
}

func apicurioHeader(kind IDKind, value []byte) (id ID, ok bool) {
	switch len(value) {
	case 8:
		return ID{Kind: kind, Number: binary.BigEndian.Uint64(value)}, true
	case 4:
		return ID{Kind: kind, Number: uint64(binary.BigEndian.Uint32(value))}, true
	}

	return id, false
}
