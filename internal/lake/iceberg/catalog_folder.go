package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/storage"
)

// folderCatalog keeps tables on a local disk as Iceberg's Hadoop catalog does: the current
// metadata is the highest metadata/vN.metadata.json, and a commit is the creation of the next.
type folderCatalog struct{ root string }

func newFolderCatalog(address string) (*folderCatalog, error) {
	location, err := storage.ParseURL(address)
	if err != nil {
		return nil, err
	}

	root, err := filepath.Abs(location.Path)

	return &folderCatalog{root}, err
}

// location takes the identifier of a table or of a namespace.
func (c *folderCatalog) location(identifier []string) string {
	return filepath.Join(c.root, filepath.Join(identifier...))
}

func (c *folderCatalog) metadataDir(identifier []string) string {
	return filepath.Join(c.location(identifier), "metadata")
}

func (c *folderCatalog) versionPath(t *Table, version int) string {
	return filepath.Join(c.metadataDir(t.identifier), "v"+strconv.Itoa(version)+".metadata.json")
}

// versions returns those that exist, in order. It does not trust version-hint.text, which a crash leaves behind the truth.
func (c *folderCatalog) versions(identifier []string) ([]int, error) {
	dir, err := os.Open(c.metadataDir(identifier))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}

	defer dir.Close()

	names, err := dir.Readdirnames(0)

	var versions []int
	for _, name := range names {
		stem, isMetadata := strings.CutSuffix(name, ".metadata.json")
		if !isMetadata {
			continue
		}

		version, err := strconv.Atoi(strings.TrimPrefix(stem, "v"))
		if err != nil {
			return nil, blocked("bad_metadata", fmt.Errorf("%s has %s, which another kind of catalog wrote", dir.Name(), name),
				"reach the table through that catalog, or choose another iceberg.table")
		}

		versions = append(versions, version)
	}

	slices.Sort(versions)

	return versions, err
}

func (c *folderCatalog) read(ctx context.Context, t *Table) (metadata table.Metadata, version int, err error) {
	for attempt := 1; ; attempt++ {
		versions, err := c.versions(t.identifier)
		if err != nil {
			return nil, 0, err
		}

		if len(versions) == 0 {
			return nil, 0, errNoTable
		}

		version = slices.Max(versions)
		path := c.versionPath(t, version)

		data, err := t.files.read(ctx, path)
		if storage.IsNotFound(err) && attempt < maxAttempts {
			continue // later commits have removed it
		} else if err != nil {
			return nil, 0, err
		}

		metadata, err := table.ParseMetadataBytes(data)
		if err != nil {
			return nil, 0, blocked("bad_metadata", fmt.Errorf("read %s: %w", path, err), "restore the file")
		}

		return metadata, version, nil
	}
}

func (c *folderCatalog) load(ctx context.Context, t *Table) (table.Metadata, error) {
	metadata, _, err := c.read(ctx, t)
	return metadata, err
}

func (c *folderCatalog) create(ctx context.Context, t *Table, schema *ice.Schema, spec ice.PartitionSpec, properties ice.Properties) error {
	metadata, err := table.NewMetadata(schema, &spec, table.UnsortedSortOrder, c.location(t.identifier), properties)
	if err != nil {
		return err
	}

	return c.write(ctx, t, 1, metadata)
}

func (c *folderCatalog) commit(ctx context.Context, t *Table, requirements []table.Requirement, updates []table.Update) error {
	base, current, err := c.read(ctx, t)
	if err != nil {
		return err
	}

	for _, requirement := range requirements {
		if requirement.Validate(base) != nil {
			return errConflict
		}
	}

	next, err := table.UpdateTableMetadata(base, updates, c.versionPath(t, current))
	if err != nil {
		return fmt.Errorf("change %s: %w", t.name, err)
	}

	if err := c.write(ctx, t, current+1, next); err != nil {
		return err
	}

	if !next.Properties().GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		return nil
	}

	return c.removeOldVersions(ctx, t, current+1, next.Properties())
}

// removeOldVersions fails if the version just written may have taken a name that an earlier removal had freed.
func (c *folderCatalog) removeOldVersions(ctx context.Context, t *Table, written int, properties ice.Properties) error {
	versions, err := c.versions(t.identifier)
	if err != nil {
		return err
	}

	// A name is freed only after the one before it, and only once the table is keep versions further on.
	keep := max(properties.GetInt(table.MetadataPreviousVersionsMaxKey, table.MetadataPreviousVersionsMaxDefault), 1)
	if !slices.Contains(versions, written-1) || slices.Max(versions) > written+keep {
		return fmt.Errorf("%w, or changed %s many times just after this commit", errConflict, t.name)
	}

	for _, version := range versions {
		if version >= written-keep || t.files.remove(ctx, c.versionPath(t, version)) != nil {
			break // the next commit removes what this one could not
		}
	}

	return nil
}

// write gives a whole file its name with a hard link, which fails if the name is taken.
func (c *folderCatalog) write(ctx context.Context, t *Table, version int, metadata table.Metadata) error {
	data, err := json.Marshal(metadata)
	if err != nil {
		return err
	}

	temporary := storage.TempName(c.metadataDir(t.identifier))
	if err := t.files.write(ctx, temporary, data); err != nil {
		return err
	}

	defer os.Remove(temporary)

	err = os.Link(temporary, c.versionPath(t, version))
	if errors.Is(err, fs.ErrExist) {
		return errConflict
	} else if err != nil {
		return err
	}

	return c.writeHint(ctx, t)
}

// writeHint tells other readers the current version. It also syncs the folder, and so makes a new link durable.
func (c *folderCatalog) writeHint(ctx context.Context, t *Table) error {
	hint := filepath.Join(c.metadataDir(t.identifier), "version-hint.text")

	// Another writer's later hint may be overwritten, so look again after each write.
	for written := 0; ; {
		versions, err := c.versions(t.identifier)
		if err != nil || len(versions) == 0 || versions[len(versions)-1] == written {
			return err
		}

		written = versions[len(versions)-1]
		if err := t.files.write(ctx, hint, []byte(strconv.Itoa(written))); err != nil {
			return err
		}
	}
}

func (c *folderCatalog) list(_ context.Context, namespace []string) (names []string, _ error) {
	entries, err := os.ReadDir(c.location(namespace))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}

	for _, entry := range entries {
		// A folder may also be a namespace, or all that a crash has left of a new table.
		versions, _ := c.versions(append(slices.Clip(namespace), entry.Name()))
		if len(versions) > 0 {
			names = append(names, entry.Name())
		}
	}

	return names, err
}

func (*folderCatalog) close() error { return nil }
