package registry

import (
	"encoding/binary"
	"errors"
)

// HeaderSize is the length of Confluent's framing: a zero byte and a big-endian schema id.
const HeaderSize = 5

var (
	errUnframed = errors.New("the record does not start with a zero byte and a schema id; " +
		"for records written with no registry, set schema.file")
	errLooksLikeJSON = errors.New("the record starts like JSON, not with a zero byte and a schema id; set format: json")
)

// Unframe splits a message into its schema id and the rest.
func Unframe(message []byte) (id uint32, body []byte, err error) {
	if len(message) >= HeaderSize && message[0] == 0 {
		return binary.BigEndian.Uint32(message[1:]), message[HeaderSize:], nil
	}

	if len(message) > 0 && message[0] == '{' {
		return 0, nil, errLooksLikeJSON
	}

	return 0, nil, errUnframed
}

// AppendHeader appends the framing for a schema id.
func AppendHeader(dst []byte, id uint32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, 0), id)
}
