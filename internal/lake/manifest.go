package lake

import (
	"time"

	"github.com/sinkd/sinkd/internal/storage"
)

// The folders of a table's bookkeeping.
const (
	// SchemaDir holds encoded Columns, in files that never change.
	SchemaDir = storage.MetaDir + "/schema"
	// ClaimDir holds an empty file for each instance that is about to add to SchemaDir.
	ClaimDir = storage.MetaDir + "/claims"
	// StagedDir holds a folder for each unit that is not yet published.
	StagedDir = storage.MetaDir + "/staged"
	// ManifestDir holds the Manifest of each published unit, as ID.json.
	ManifestDir = storage.MetaDir + "/manifests"
)

const manifestVersion = 1

// A Manifest says what one unit holds.
type Manifest struct {
	Version  int       `json:"version"`
	ID       string    `json:"id"`
	Group    string    `json:"group"`
	StagedAt time.Time `json:"staged_at"`
	Rows     int64     `json:"rows"`
	Ranges   []Range   `json:"ranges"`
	Files    []File    `json:"files"`
	// Storage is what staging the files cost.
	Storage []storage.Cost `json:"storage"`
}

// A Range is the offsets [From, To) of one Kafka partition.
type Range struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
}

// A File is one Parquet file of a unit.
type File struct {
	// Staged is its name in the unit's folder, and Path its final name in the table.
	Staged string `json:"staged"`
	Path   string `json:"path"`
	Rows   int64  `json:"rows"`
	Bytes  int64  `json:"bytes"`
}

// Encode returns the stored form.
func (m *Manifest) Encode() []byte {
	m.Version = manifestVersion
	return mustMarshal(m)
}

// DecodeManifest reads what Encode returned.
func DecodeManifest(data []byte) (*Manifest, error) {
	m := new(Manifest)
	return m, unmarshal(data, manifestVersion, m)
}
