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

// key reads Kafka keys, which may be JSON whatever the values are.
type key struct {
	batch.Appender // of the walk that lists the fields
	framed, json   format.Reader
	origin         format.Origin

	kind     keyKind
	isFramed bool
	fields   names
	shape    format.Shape
	body     []byte
	// lister and giver are walkers of shape.
	lister, giver format.Walker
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
	k.fields.add(name)
	return batch.Discard, false, nil
}

// open fails only in an outage.
func (k *key) open(ctx context.Context, topic string, record *records.Record) error {
	message := record.Key
	if len(message) == 0 {
		k.kind, k.fields.list, k.shape = noKey, k.fields.list[:0], nil
		return nil
	}

	k.origin = format.Origin{Topic: topic, Record: record, IsKey: true}
	k.isFramed = message[0] == 0 || registry.InHeaders(&k.origin)

	reader := k.json
	if k.isFramed {
		reader = k.framed
	}

	shape, body, err := reader.Open(ctx, message, &k.origin)
	k.body = body
	if err == nil && shape == k.shape && k.kind == namedKey && shape.Schema() != nil && string(body) != "null" {
		return nil
	}

	k.kind, k.fields.list = scalarKey, k.fields.list[:0]

	if err == nil {
		if shape != k.shape {
			k.shape, k.lister, k.giver = shape, shape.NewWalker(), shape.NewWalker()
		}

		err = k.lister.Walk(body, k)
	}

	if outage, ok := errors.AsType[*format.OutageError](err); ok {
		return outage
	}

	if err != nil || k.kind == namedKey && len(k.fields.list) == 0 {
		k.kind, k.fields.list = opaqueKey, k.fields.list[:0]
	}

	return nil
}
