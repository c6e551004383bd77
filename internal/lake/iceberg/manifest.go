package iceberg

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// readManifestList takes nil for a table with no snapshot.
func (t *Table) readManifestList(ctx context.Context, snapshot *table.Snapshot) ([]ice.ManifestFile, error) {
	if snapshot == nil {
		return nil, nil
	}

	data, err := t.files.read(ctx, snapshot.ManifestList)
	if err != nil {
		return nil, err
	}

	manifests, err := ice.ReadManifestList(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", snapshot.ManifestList, err)
	}

	return manifests, nil
}

// eachEntry visits a manifest's entries, including those that record a file's removal.
func (t *Table) eachEntry(ctx context.Context, manifest ice.ManifestFile, visit func(ice.ManifestEntry) error) error {
	data, err := t.files.read(ctx, manifest.FilePath())
	if err != nil {
		return err
	}

	reader, err := ice.NewManifestReader(manifest, bytes.NewReader(data))
	if err != nil {
		return fmt.Errorf("read %s: %w", manifest.FilePath(), err)
	}
	defer reader.Close()

	for {
		entry, err := reader.ReadEntry()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read %s: %w", manifest.FilePath(), err)
		}

		if err := visit(entry); err != nil {
			return err
		}
	}
}

// eachLiveEntry visits the entries of the files that are in the table.
func (t *Table) eachLiveEntry(ctx context.Context, manifest ice.ManifestFile, visit func(ice.ManifestEntry) error) error {
	return t.eachEntry(ctx, manifest, func(entry ice.ManifestEntry) error {
		if entry.Status() == ice.EntryStatusDELETED {
			return nil
		}

		return visit(entry)
	})
}

var avroDecimal = regexp.MustCompile(`\{[^{}]*"logicalType":"decimal"[^{}]*\}`)

// withDecimalScales spells out each scale of 0 in the schema of a manifest's header.
// Avro lets the library leave it out, but pyiceberg then cannot read a table that is partitioned by such a decimal.
func withDecimalScales(manifest []byte) []byte {
	const key = "\x16avro.schema" // with its length

	before, after, _ := bytes.Cut(manifest, []byte(key))
	length, n := binary.Varint(after)
	schema, rest := after[n:][:length], after[n:][length:]

	schema = avroDecimal.ReplaceAllFunc(schema, func(decimal []byte) []byte {
		if bytes.Contains(decimal, []byte(`"scale"`)) {
			return decimal
		}

		return append([]byte(`{"scale":0,`), decimal[1:]...)
	})

	return slices.Concat(before, []byte(key), binary.AppendVarint(nil, int64(len(schema))), schema, rest)
}
