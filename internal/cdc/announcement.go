package cdc

import (
	"github.com/sinkd/sinkd/pkg/batch"
)

// announcement reads a message of the schema-change topic.
type announcement struct {
	batch.Appender
	isChange, isData    bool
	source              sourceBlock
	database, ddl, seen slot
	tables              tableChanges
}

func newAnnouncement() *announcement {
	return &announcement{Appender: batch.Discard, source: newSourceBlock(), database: newSlot(), ddl: newSlot(), seen: newSlot()}
}

func (a *announcement) Member(name []byte) (batch.Appender, bool, error) {
	switch string(name) {
	case "source":
		return &a.source, false, nil
	case "databaseName":
		return &a.database, false, nil
	case "ts_ms":
		return &a.seen, false, nil
	case "ddl":
		a.isChange = true
		return &a.ddl, false, nil
	case "tableChanges":
		return &pathReader{Appender: batch.Discard, into: &a.tables}, false, nil
	case "op":
		a.isData = true
	}

	return batch.Discard, false, nil
}

type tableChanges struct{ ids, columns []string }

// pathReader collects the texts at two paths under tableChanges.
type pathReader struct {
	batch.Appender
	path string
	into *tableChanges
}

func (p *pathReader) Element() (batch.Appender, error) { return p, nil }

func (p *pathReader) Member(name []byte) (batch.Appender, bool, error) {
	return &pathReader{Appender: batch.Discard, path: p.path + "." + string(name), into: p.into}, false, nil
}

func (p *pathReader) Text(v []byte) error {
	switch p.path {
	case ".id":
		p.into.ids = append(p.into.ids, string(v))
	case ".table.columns.name":
		p.into.columns = append(p.into.columns, string(v))
	}

	return nil
}
