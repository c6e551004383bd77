package cdc

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/batch"
)

// The appenders here learn what a message is. They take any value, and store no row.

// slot keeps one scalar.
type slot struct {
	batch.Appender
	text   []byte
	number int64
}

func newSlot() slot { return slot{Appender: batch.Discard} }

func (s *slot) reset() { s.text, s.number = s.text[:0], 0 }

func (s *slot) Text(v []byte) error {
	s.text = append(s.text[:0], v...)
	return nil
}

func (s *slot) Number(text []byte) error { return s.Text(text) }

func (s *slot) Bool(v bool) error {
	s.text = strconv.AppendBool(s.text[:0], v)
	return nil
}

func (s *slot) Int(v int64) error {
	s.number = v
	return nil
}

func (s *slot) unsigned() uint64 {
	if len(s.text) > 0 {
		return lastNumber(s.text)
	}

	return uint64(max(s.number, 0))
}

// lastNumber reads the last run of digits in a text.
func lastNumber(text []byte) (n uint64) {
	end := len(text)
	for end > 0 && text[end-1]-'0' > 9 {
		end--
	}

	for scale := uint64(1); end > 0 && text[end-1]-'0' <= 9; end, scale = end-1, scale*10 {
		n += scale * uint64(text[end-1]-'0')
	}

	return n
}

// sourceBlock reads an envelope's source.
type sourceBlock struct {
	batch.Appender
	isObject                                       bool
	connector, lsn, sequence, scn, file, pos, time slot
}

func newSourceBlock() sourceBlock {
	s := newSlot()
	return sourceBlock{Appender: batch.Discard, connector: s, lsn: s, sequence: s, scn: s, file: s, pos: s, time: s}
}

func (s *sourceBlock) reset() {
	s.isObject = false
	for _, part := range [...]*slot{&s.connector, &s.lsn, &s.sequence, &s.scn, &s.file, &s.pos, &s.time} {
		part.reset()
	}
}

func (s *sourceBlock) BeginObject() error {
	s.isObject = true
	return nil
}

func (s *sourceBlock) Member(name []byte) (batch.Appender, bool, error) {
	switch string(name) {
	case "connector":
		return &s.connector, true, nil
	case "lsn":
		return &s.lsn, true, nil
	case "sequence":
		return &s.sequence, true, nil
	case "scn":
		return &s.scn, true, nil
	case "file":
		return &s.file, true, nil
	case "pos":
		return &s.pos, true, nil
	case "ts_ms":
		return &s.time, true, nil
	}

	return batch.Discard, true, nil
}

func (s *sourceBlock) point() (p mirror.Point) {
	const endOf2299 = 10413791999999
	if s.time.number > 0 && s.time.number <= endOf2299 {
		p.Time = s.time.number
	}

	if len(s.file.text) > 0 {
		p.Position = mirror.Binlog(lastNumber(s.file.text), s.pos.unsigned())
	} else {
		// Rows of an incremental snapshot have only the stream's position.
		p.Position = cmp.Or(max(s.lsn.unsigned(), s.scn.unsigned()), s.sequence.unsigned())
	}

	return p
}

// sendsWholeRows reports whether every change carries all of its row, before and after.
func (s *sourceBlock) sendsWholeRows() bool {
	return string(s.connector.text) == "mysql" || string(s.connector.text) == "mariadb"
}

// names lists an object's members with no allocation, once it has met them.
type names struct {
	list  []string
	known map[string]string
}

func (n *names) add(name []byte) {
	const most = 4096

	text, ok := n.known[string(name)]
	if !ok {
		if len(n.known) == 0 || len(n.known) == most {
			n.known = map[string]string{}
		}

		text = string(name)
		n.known[text] = text
	}

	n.list = append(n.list, text)
}

func (n *names) has(all ...string) bool {
	return !slices.ContainsFunc(all, func(name string) bool { return !slices.Contains(n.list, name) })
}

func (n *names) within(allowed []string) bool {
	return !slices.ContainsFunc(n.list, func(name string) bool { return !slices.Contains(allowed, name) })
}

// imageProbe lists a row's fields, and those that hold the placeholder.
type imageProbe struct {
	batch.Appender
	isObject, isText bool
	fields           names
	unchanged        []string
	watch            *watch
	// op and deleted are what the flattening transformation can add.
	op, deleted slot
}

func newImageProbe(p *placeholder) *imageProbe {
	i := &imageProbe{Appender: batch.Discard, op: newSlot(), deleted: newSlot()}
	i.watch = newWatch(batch.Discard, p, func() error {
		i.unchanged = append(i.unchanged, i.fields.list[len(i.fields.list)-1])
		return nil
	})

	return i
}

func (i *imageProbe) reset() {
	i.isObject, i.isText, i.fields.list, i.unchanged = false, false, i.fields.list[:0], i.unchanged[:0]
	i.op.reset()
	i.deleted.reset()
}

func (i *imageProbe) BeginObject() error {
	i.isObject = true
	return nil
}

func (i *imageProbe) Text([]byte) error {
	i.isText = true
	return nil
}

const flatOp, flatDeleted = "__op", "__deleted"

func (i *imageProbe) Member(name []byte) (batch.Appender, bool, error) {
	switch string(name) {
	case flatOp:
		return &i.op, false, nil
	case flatDeleted:
		return &i.deleted, false, nil
	}

	i.fields.add(name)
	return i.watch, false, nil
}

// envelopeProbe reads a message that may be an envelope.
type envelopeProbe struct {
	batch.Appender
	members       names
	op, status    slot
	source        sourceBlock
	before, after *imageProbe
	isNull        bool
}

func newEnvelopeProbe(p *placeholder) *envelopeProbe {
	return &envelopeProbe{Appender: batch.Discard, op: newSlot(), status: newSlot(), source: newSourceBlock(), before: newImageProbe(p), after: newImageProbe(p)}
}

func (e *envelopeProbe) reset() {
	e.members.list, e.isNull = e.members.list[:0], false
	e.op.reset()
	e.status.reset()
	e.source.reset()
	e.before.reset()
	e.after.reset()
}

func (e *envelopeProbe) Null() error {
	e.isNull = true
	return nil
}

func (e *envelopeProbe) Member(name []byte) (batch.Appender, bool, error) {
	e.members.add(name)

	switch string(name) {
	case "op":
		return &e.op, false, nil
	case "status":
		return &e.status, false, nil
	case "source":
		return &e.source, false, nil
	case "before":
		return e.before, false, nil
	case "after":
		return e.after, false, nil
	}

	return batch.Discard, false, nil
}

// form is what a message is.
type form uint8

const (
	enveloped form = iota + 1
	flattened
	// notice is a heartbeat, a transaction's boundary, a logical message or a schema change.
	notice
)

// All that Debezium itself puts in each kind of message.
var (
	envelopeMembers    = []string{"before", "after", "source", "op", "transaction", "ts_ms", "ts_us", "ts_ns"}
	messageMembers     = []string{"message", "source", "op", "transaction", "ts_ms", "ts_us", "ts_ns"}
	statementMembers   = []string{"source", "ts_ms", "databaseName", "schemaName", "ddl", "tableChanges"}
	transactionMembers = []string{"status", "id", "ts_ms", "event_count", "data_collections"}
)

// form takes the table's name, since a boundary with its nulls left out could be a flattened row of any other.
func (e *envelopeProbe) form(table string) form {
	m := &e.members
	hasImage := m.has("before") || m.has("after")

	isBoundary := (string(e.status.text) == "BEGIN" || string(e.status.text) == "END") && m.has("id") && m.within(transactionMembers)
	switch {
	case bytes.Equal(e.op.text, []byte{'m'}) && (e.source.isObject || m.has("message") && m.within(messageMembers)),
		e.source.isObject && (m.has("ddl") || m.has("tableChanges")),
		m.has("ddl") && (m.has("databaseName") || m.has("tableChanges")) && m.within(statementMembers),
		isBoundary && (m.has("event_count") || strings.HasSuffix(table, ".transaction")),
		m.has("status", "id", "event_count", "data_collections"),
		len(m.list) == 1 && m.has("ts_ms"):
		return notice
	case m.has("op") && (e.source.isObject || e.before.isObject || e.after.isObject),
		hasImage && e.source.isObject,
		(hasImage || len(m.list) == 1) && m.has("op") && m.within(envelopeMembers):
		return enveloped
	}

	return flattened
}
