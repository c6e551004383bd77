package cdc

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// placeholder is what the connector sends for a large value that did not change, in all its spellings.
type placeholder struct {
	bytes []byte
	// spellings are whole values. The UUID only ever stands alone in a list.
	spellings []string
	uuid      string
	// lengths has a bit for each spelling's length, modulo 64, which rules out most values at once.
	lengths uint64
}

func newPlaceholder(setting string) *placeholder {
	p := &placeholder{bytes: []byte(setting)}
	if digits, ok := strings.CutPrefix(setting, "hex:"); ok {
		if decoded, err := hex.DecodeString(digits); err == nil {
			p.bytes = decoded
		}
	}

	text := string(p.bytes)
	hstore, _ := json.Marshal(map[string]string{text: text}) // strings cannot fail

	p.spellings = []string{text, base64.StdEncoding.EncodeToString(p.bytes), string(hstore)}
	for _, spelling := range p.spellings {
		p.lengths |= 1 << (len(spelling) % 64)
	}

	// This is Java's UUID.nameUUIDFromBytes, which takes no namespace.
	id := uuid.UUID(md5.Sum(p.bytes))
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	p.uuid = id.String()

	return p
}

func (p *placeholder) is(v []byte) bool {
	return p.lengths>>(len(v)%64)&1 != 0 && slices.ContainsFunc(p.spellings, func(s string) bool { return s == string(v) })
}

// hasNoPlaceholder reports whether the type is one of the arrays for which Debezium 3.7 has no placeholder.
func hasNoPlaceholder(t schema.Type) bool {
	if t.Kind != schema.Array {
		return false
	}

	element := t.Fields[0].Type
	return !slices.Contains([]schema.Kind{schema.String, schema.UUID, schema.Date32}, element.Kind) && (element.Kind != schema.Int || element.Size < 4)
}

// watch passes a field's value on, and calls found if that is the placeholder.
type watch struct {
	batch.Appender
	placeholder *placeholder
	found       func() error
	item        watchedItem
}

func newWatch(into batch.Appender, p *placeholder, found func() error) *watch {
	return &watch{Appender: into, placeholder: p, found: found, item: watchedItem{placeholder: p}}
}

func (w *watch) Text(v []byte) error {
	if w.placeholder.is(v) {
		return w.found()
	}

	return w.Appender.Text(v)
}

func (w *watch) Bytes(v []byte) error {
	if w.placeholder.is(v) {
		return w.found()
	}

	return w.Appender.Bytes(v)
}

func (w *watch) Member(name []byte) (batch.Appender, bool, error) {
	if w.placeholder.is(name) {
		return batch.Discard, false, w.found()
	}

	return w.Appender.Member(name)
}

func (w *watch) BeginList() error {
	w.item.count, w.item.bytesMatched, w.item.whole = 0, 0, false
	return w.Appender.BeginList()
}

func (w *watch) Element() (batch.Appender, error) {
	element, err := w.Appender.Element()

	// Once an element has differed from the placeholder's bytes, the rest need no watching.
	w.item.count++
	if w.item.bytesMatched+1 < w.item.count {
		return element, err
	}

	w.item.Appender = element

	return &w.item, err
}

func (w *watch) EndList() error {
	item := &w.item
	isOnlyElement := item.count == 1 && item.whole

	isBytes := item.count == len(w.placeholder.bytes) && item.bytesMatched == item.count

	if isOnlyElement || isBytes {
		return w.found()
	}

	return w.Appender.EndList()
}

// watchedItem compares a list with the placeholder: as its one element, or as a number for each of its bytes.
type watchedItem struct {
	batch.Appender
	placeholder         *placeholder
	count, bytesMatched int
	whole               bool
}

func (i *watchedItem) Text(v []byte) error {
	i.whole = i.placeholder.is(v) || string(v) == i.placeholder.uuid
	return i.Appender.Text(v)
}

func (i *watchedItem) Bytes(v []byte) error {
	i.whole = i.placeholder.is(v)
	return i.Appender.Bytes(v)
}

func (i *watchedItem) compare(v int64) {
	if bytes := i.placeholder.bytes; i.count <= len(bytes) && v == int64(int8(bytes[i.count-1])) {
		i.bytesMatched++
	}
}

func (i *watchedItem) Int(v int64) error {
	i.compare(v)
	return i.Appender.Int(v)
}

func (i *watchedItem) Time(ticks int64, unit batch.Unit) error {
	i.compare(ticks)
	return i.Appender.Time(ticks, unit)
}

// Member is never stable, as this appender stands in front of many.
func (i *watchedItem) Member(name []byte) (batch.Appender, bool, error) {
	member, _, err := i.Appender.Member(name)
	return member, false, err
}
