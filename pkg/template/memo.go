// Package template keeps what was compiled for a pair of schemas, so that it
// is built again exactly when one of its inputs changes.
package template

import (
	"container/list"
	"sync"

	"github.com/sinkd/sinkd/pkg/schema"
)

// Key is every input of a plan.
type Key struct {
	record, table schemaKey
	settings      string
}

// A schema's content can change under its identity, and two identities can have one content.
type schemaKey struct {
	identity    string
	fingerprint uint64
}

// NewKey returns the key of the plan that takes a record schema, or nil for
// records with none, into a table. The table's identity names its database too.
// settings spells whatever else the plan depends on, such as the time zone.
func NewKey(record, table *schema.Schema, settings string) Key {
	key := Key{table: schemaKey{table.Identity(), table.Fingerprint()}, settings: settings}
	if record != nil {
		key.record = schemaKey{record.Identity(), record.Fingerprint()}
	}

	return key
}

// Memo holds the plans that were used last. It is safe for concurrent use.
type Memo[Plan any] struct {
	mu      sync.Mutex
	limit   int
	entries map[Key]*list.Element
	byUse   list.List
}

type entry[Plan any] struct {
	key Key
	// mu is held while the plan is built.
	mu    sync.Mutex
	built bool
	plan  Plan
}

// NewMemo returns a memo of at most limit plans.
func NewMemo[Plan any](limit int) *Memo[Plan] {
	return &Memo[Plan]{limit: limit, entries: map[Key]*list.Element{}}
}

// Get returns the plan for a key, building it if the memo lacks it. Callers
// that ask at the same time wait for one build, which holds up no other key.
func (m *Memo[Plan]) Get(key Key, build func() Plan) Plan {
	e := m.entryOf(key)

	e.mu.Lock()
	defer e.mu.Unlock()

	if !e.built {
		e.plan, e.built = build(), true
	}

	return e.plan
}

// entryOf adds an entry with no plan if the key has none.
func (m *Memo[Plan]) entryOf(key Key) *entry[Plan] {
	m.mu.Lock()
	defer m.mu.Unlock()

	element, ok := m.entries[key]
	if !ok {
		element = m.byUse.PushFront(&entry[Plan]{key: key})
		m.entries[key] = element
	}

	m.byUse.MoveToFront(element)

	if len(m.entries) > m.limit {
		oldest, _ := m.byUse.Remove(m.byUse.Back()).(*entry[Plan])
		delete(m.entries, oldest.key)
	}

	found, _ := element.Value.(*entry[Plan])

	return found
}
