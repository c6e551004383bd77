package iceberg

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	icecatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
)

// Neighbours implements feature.Neighbourhood.
func (t *Table) Neighbours(ctx context.Context) ([]string, error) {
	names, err := t.sink.catalog.list(ctx, t.identifier[:len(t.identifier)-1])
	return names, classify(err)
}

func (c *folderCatalog) list(_ context.Context, namespace []string) (names []string, _ error) {
	entries, err := os.ReadDir(filepath.Join(c.root, filepath.Join(namespace...)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}

	for _, entry := range entries {
		// A folder may also be a namespace, or all that a crash has left of a new table.
		versions, _ := c.versions(&Table{identifier: append(slices.Clip(namespace), entry.Name())})
		if len(versions) > 0 {
			names = append(names, entry.Name())
		}
	}

	return names, err
}

func (c *restCatalog) list(ctx context.Context, namespace []string) (names []string, err error) {
	err = c.call(ctx, "list the tables of "+strings.Join(namespace, "."), func(ctx context.Context, client *rest.Catalog) error {
		for identifier, err := range client.ListTables(ctx, namespace) {
			if errors.Is(err, icecatalog.ErrNoSuchNamespace) {
				return nil
			}

			if err != nil {
				return err
			}

			names = append(names, identifier[len(identifier)-1])
		}

		return nil
	})

	return names, err
}
