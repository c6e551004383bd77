package cdc

import (
	"context"
	"errors"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/pkg/batch"
)

type keyKind uint8

const (
	noKey keyKind = iota
	// namedKey is a struct of the key's columns.
	namedKey
	// scalarKey is the value of one column, and opaqueKey is anything else.
	scalarKey
	opaqueKey
)

// key reads Kafka keys, which may be JSON whatever the values are. It is the appender of the walk that lists their fields.
type key struct {
	batch.Appender
	framed, json format.Reader
	origin       format.Origin

	kind     keyKind
	isFramed bool
	fields   names
	// values has the value of each field.
	values taps

	shape format.Shape
	body  []byte
	// listing walks the key into this appender, and storing into a row. Both are walkers of shape.
	listing, storing format.Walker
}

func (k *key) BeginObject() error {
	k.kind = namedKey
	return nil
}

func (k *key) Null() error {
	k.kind = noKey
	return nil
}

func (k *key) Member(name []byte) (batch.Appender, bool, error) {
	value := k.values.at(len(k.fields.list))
	value.reset()
	k.fields.add(name)

	return value, false, nil
}

// open fails only in an outage. A key that cannot be read is opaque.
func (k *key) open(ctx context.Context, topic string, record *records.Record) error {
	k.fields.reset()

	if len(record.Key) == 0 {
		k.kind, k.shape = noKey, nil
		return nil
	}

	k.kind = scalarKey

	err := k.list(ctx, topic, record)
	if err == nil && (k.kind != namedKey || len(k.fields.list) > 0) {
		return nil
	}

	k.kind = opaqueKey
	k.fields.reset()

	if outage, ok := errors.AsType[*format.OutageError](err); ok {
		return outage
	}

	return nil
}

func (k *key) list(ctx context.Context, topic string, record *records.Record) error {
	if err := k.openMessage(ctx, topic, record); err != nil {
		return err
	}

	return k.listing.Walk(k.body, k)
}

// openMessage finds the shape and the body of a key that is not empty.
func (k *key) openMessage(ctx context.Context, topic string, record *records.Record) error {
	k.origin = format.Origin{Topic: topic, Record: record, IsKey: true}
	k.isFramed = record.Key[0] == 0 || registry.InHeaders(&k.origin)

	reader := k.json
	if k.isFramed {
		reader = k.framed
	}

	shape, body, err := reader.Open(ctx, record.Key, &k.origin)
	if err != nil {
		return err
	}

	if shape != k.shape {
		k.shape, k.listing, k.storing = shape, shape.NewWalker(), shape.NewWalker()
	}

	k.body = body

	return nil
}

// differsInForm reports whether only one of the key and its row has a schema. Bytes, decimals and times then read differently.
func (k *key) differsInForm(row format.Shape) bool {
	return k.kind == namedKey && row != nil && (row.Schema() == nil) != (k.shape.Schema() == nil)
}
