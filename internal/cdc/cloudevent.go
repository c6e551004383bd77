package cdc

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
)

// Debezium's CloudEvents converter puts before and after in a message of their own, under data. The envelope's
// op and the members of its source become attributes of the event, with this prefix.
const attributePrefix = "iodebezium"

// cloudEvent reads the outside of a CloudEvent. The attributes go to the probe that will read its data.
type cloudEvent struct {
	batch.Appender
	probe *envelopeProbe

	eventType, source slot
	hasAttributes     bool
	data              eventData

	shape  format.Shape
	walker format.Walker
}

func newCloudEvent(probe *envelopeProbe) *cloudEvent {
	return &cloudEvent{
		Appender: batch.Discard, probe: probe, eventType: newSlot(), source: newSlot(),
		data: eventData{Refuser: batch.Refuser{Holds: "a CloudEvent's data"}},
	}
}

func (c *cloudEvent) Member(name []byte) (batch.Appender, bool, error) {
	attribute, isDebeziums := bytes.CutPrefix(name, []byte(attributePrefix))
	c.hasAttributes = c.hasAttributes || isDebeziums

	switch {
	case isDebeziums && string(attribute) == "op":
		return &c.probe.op, false, nil
	case isDebeziums:
		member, _, err := c.probe.source.Member(attribute)
		return member, false, err
	case string(name) == "type":
		return &c.eventType, false, nil
	case string(name) == "source":
		return &c.source, false, nil
	case string(name) == "data" || string(name) == "data_base64":
		return &c.data, false, nil
	}

	return batch.Discard, false, nil
}

// read reports whether a message is one of Debezium's CloudEvents. Anybody else's is a row like any other.
func (c *cloudEvent) read(shape format.Shape, body []byte) (isDebeziums bool, err error) {
	if shape != c.shape {
		c.shape, c.walker = shape, shape.NewWalker()
	}

	c.probe.reset()
	c.eventType.reset()
	c.source.reset()
	c.hasAttributes, c.data.message = false, c.data.message[:0]

	err = c.walker.Walk(body, c)

	// CloudEvents has no 64-bit numbers, so the time comes as text.
	time := &c.probe.source.time
	time.number = int64(time.unsigned())

	isNamed := bytes.HasPrefix(c.eventType.text, []byte("io.debezium.")) || bytes.HasPrefix(c.source.text, []byte("/debezium/"))

	return c.hasAttributes || isNamed, err
}

// eventData keeps a copy of the message under data: JSON, or Avro as bytes or in base64.
type eventData struct {
	batch.Refuser
	message []byte
}

func (*eventData) Null() error { return nil }

func (d *eventData) JSON(text []byte) error { return d.Bytes(text) }

func (d *eventData) Bytes(v []byte) error {
	d.message = append(d.message[:0], v...)
	return nil
}

func (d *eventData) Text(v []byte) error {
	decoded, err := base64.StdEncoding.AppendDecode(d.message[:0], v)
	if err != nil {
		return d.Bytes(v) // JSON in a string
	}

	d.message = decoded

	return nil
}

// openJSONCloudEvent reads a record that the pipeline's format has refused, if it is a CloudEvent in JSON around data in Avro.
func (r *Reader) openJSONCloudEvent(ctx context.Context, value []byte, refusal error) (form, []byte, error) {
	if _, outage := errors.AsType[*format.OutageError](refusal); outage || value[0] != '{' {
		return notice, nil, refusal
	}

	shape, body, err := r.json.Open(ctx, value, &r.origin)
	if err != nil {
		return notice, nil, refusal
	}

	isDebeziums, err := r.cloudEvent.read(shape, body)
	if err != nil || !isDebeziums {
		return notice, nil, refusal
	}

	return r.openEventData(ctx)
}

// openEventData fills in the event from the CloudEvent that was just read. It returns the body of its data.
func (r *Reader) openEventData(ctx context.Context) (form, []byte, error) {
	message := r.cloudEvent.data.message
	if len(message) == 0 {
		message = []byte("{}")
	}

	reader := r.json
	if message[0] == 0 {
		reader = r.values
	}

	// The record's headers say nothing of this message.
	r.origin = format.Origin{Topic: r.partition.Topic}

	shape, body, err := reader.Open(ctx, message, &r.origin)
	if err != nil {
		return notice, nil, err
	}

	r.useShape(shape)

	probe := r.probe
	if err := r.last.envelopeWalker.Walk(body, probe); err != nil {
		return notice, nil, err
	}

	f := enveloped
	switch {
	case string(probe.op.text) == "m":
		f = notice
	case !probe.members.within(envelopeMembers):
		f, err = flattened, r.readFlattened(body)
		if string(probe.op.text) == "d" {
			r.event.op = opDelete
		}
	case len(probe.op.text) == 0:
		probe.op.text = append(probe.op.text, r.impliedOp())
	}

	if f == enveloped {
		err = r.readEnvelope()
	}

	r.event.isWrapped = true

	return f, body, err
}

// impliedOp tells the operation from the rows, for a converter that was told to write no attributes.
func (r *Reader) impliedOp() byte {
	switch {
	case r.probe.after.isObject:
		return opUpdate // an insert looks the same as an update that has no row before
	case r.probe.before.isObject || r.hasKey:
		return opDelete
	default:
		return opTruncate
	}
}
