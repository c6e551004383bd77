package cdc

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/pkg/batch"
)

// A probe is an appender that learns what a message is. It takes any value, and stores no row.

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

// unsigned returns the number, also if it came as text.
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

	for scale := uint64(1); end > 0 && text[end-1]-'0' <= 9; scale *= 10 {
		end--
		n += scale * uint64(text[end]-'0')
	}

	return n
}

// names lists an object's members with no allocation, once it has met them.
type names struct {
	list  []string
	known map[string]string
}

func (n *names) reset() { n.list = n.list[:0] }

func (n *names) add(name []byte) {
	const maxKnown = 4096

	// Most objects have the members of the one before, which reset has left behind the list's end.
	if next := len(n.list); next < cap(n.list) && n.list[:next+1][next] == string(name) {
		n.list = n.list[:next+1]
		return
	}

	text, ok := n.known[string(name)]
	if !ok {
		if len(n.known) == 0 || len(n.known) == maxKnown {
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
	// id has the value of the field of that name.
	id tap
}

func newImageProbe(p *placeholder) *imageProbe {
	i := &imageProbe{Appender: batch.Discard, op: newSlot(), deleted: newSlot()}
	i.watch = newWatch(batch.Discard, p, func() error {
		i.unchanged = append(i.unchanged, i.fields.list[len(i.fields.list)-1])
		return nil
	})

	i.id = tap{Appender: i.watch, scalar: new(scalar)}

	return i
}

func (i *imageProbe) reset() {
	i.isObject, i.isText = false, false
	i.unchanged = i.unchanged[:0]
	i.fields.reset()
	i.id.reset()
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

	if string(name) == documentKey {
		return &i.id, false, nil
	}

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
	return &envelopeProbe{
		Appender: batch.Discard, op: newSlot(), status: newSlot(), source: newSourceBlock(),
		before: newImageProbe(p), after: newImageProbe(p),
	}
}

func (e *envelopeProbe) reset() {
	e.isNull = false
	e.members.reset()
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

// form tells what the message is. Any member may be missing, as some converters leave out nulls.
func (e *envelopeProbe) form(table string) form {
	switch {
	case e.isLogicalMessage(), e.isSchemaChange(), e.isTransactionBoundary(table), e.isHeartbeat():
		return notice
	case e.isEnvelope():
		return enveloped
	default:
		return flattened
	}
}

func (e *envelopeProbe) isLogicalMessage() bool {
	m := &e.members
	return string(e.op.text) == "m" && (e.source.isObject || m.has("message") && m.within(messageMembers))
}

func (e *envelopeProbe) isSchemaChange() bool {
	m := &e.members
	if e.source.isObject && (m.has("ddl") || m.has("tableChanges")) {
		return true
	}

	return m.has("ddl") && (m.has("databaseName") || m.has("tableChanges")) && m.within(statementMembers)
}

// isTransactionBoundary takes the table's name, since a boundary with its nulls left out could be a flattened row of any other table.
func (e *envelopeProbe) isTransactionBoundary(table string) bool {
	m := &e.members
	if m.has("status", "id", "event_count", "data_collections") {
		return true
	}

	beginsOrEnds := string(e.status.text) == "BEGIN" || string(e.status.text) == "END"
	looksLikeOne := beginsOrEnds && m.has("id") && m.within(transactionMembers)

	return looksLikeOne && (m.has("event_count") || strings.HasSuffix(table, ".transaction"))
}

func (e *envelopeProbe) isHeartbeat() bool { return len(e.members.list) == 1 && e.members.has("ts_ms") }

func (e *envelopeProbe) isEnvelope() bool {
	m := &e.members
	hasImage := m.has("before") || m.has("after")

	switch {
	case !m.has("op"):
		return hasImage && e.source.isObject
	case e.source.isObject || e.before.isObject || e.after.isObject:
		return true
	default:
		return (hasImage || len(m.list) == 1) && m.within(envelopeMembers)
	}
}
