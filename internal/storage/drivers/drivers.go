// Package drivers opens the store for any URL. It links every cloud SDK, so packages that only
// use a store import package storage instead.
package drivers

import (
	"context"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/blobstore"
	"github.com/sinkd/sinkd/internal/storage/cloud"
	"github.com/sinkd/sinkd/internal/storage/hdfsstore"
)

// Open resolves the configuration for a path or URL, once, and returns its store. It changes
// nothing in the store, and works during an outage. Mistakes in rawURL are storage.ErrBadURL.
func Open(ctx context.Context, rawURL string) (storage.Store, error) {
	loc, err := storage.ParseURL(rawURL)
	if err != nil {
		return nil, err
	}

	switch loc.Scheme {
	case "s3":
		return cloud.OpenS3(ctx, loc)
	case "gs":
		return cloud.OpenGCS(ctx, loc)
	case "azblob":
		return cloud.OpenAzure(ctx, loc)
	case "hdfs":
		config, err := hdfsstore.Resolve(loc)
		if err != nil {
			return nil, err
		}

		return hdfsstore.New(config), nil
	default:
		return storage.NewLocal(loc.Path)
	}
}

// Traits are the ways in which stores differ.
type Traits struct {
	// StreamBuffer is the memory that the store holds for an open file.
	StreamBuffer int
	// HasFolders is set if a folder outlasts its files, and so must be removed.
	HasFolders bool
}

// TraitsOf returns those of the stores that have a URL scheme.
func TraitsOf(scheme string) Traits {
	switch scheme {
	case "file":
		return Traits{HasFolders: true}
	case "hdfs":
		return Traits{StreamBuffer: 1 << 20, HasFolders: true}
	case "azblob": // an account with a hierarchical namespace has real folders
		return Traits{StreamBuffer: blobstore.PartSize, HasFolders: true}
	default:
		return Traits{StreamBuffer: blobstore.PartSize}
	}
}
