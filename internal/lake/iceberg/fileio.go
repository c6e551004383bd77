package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	ice "github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/cloud"
	"github.com/sinkd/sinkd/internal/storage/drivers"
	"github.com/sinkd/sinkd/pkg/metrics"
)

// maxCredentialAge is when vended credentials are asked for again. Those of AWS last at least 15 minutes.
const maxCredentialAge = 5 * time.Minute

var s3Schemes = []string{"s3", "s3a", "s3n"}

func isS3(location string) bool {
	scheme, _, _ := strings.Cut(location, "://")
	return slices.Contains(s3Schemes, scheme)
}

// fileIO reaches one table's files, by the absolute locations that its metadata has, through sinkd's own stores.
type fileIO struct {
	instruments *metrics.Pipeline
	table       string
	// renew has the catalog call configure again.
	renew func(context.Context) error

	mu           sync.Mutex
	stores       map[string]storage.Store // by the URL of a bucket, a cluster or the disk
	s3Parameters url.Values
	credentials  aws.Credentials // empty unless the catalog vends them
	configuredAt time.Time
}

func newFileIO(instruments *metrics.Pipeline, table string, renew func(context.Context) error) *fileIO {
	return &fileIO{instruments: instruments, table: table, renew: renew, stores: map[string]storage.Store{}}
}

// configure takes what the catalog says of S3. The environment supplies the rest.
func (f *fileIO) configure(properties ice.Properties) {
	parameters := url.Values{}
	for name, value := range map[string]string{
		"endpoint":       properties[iceio.S3EndpointURL],
		"region":         cmp.Or(properties[iceio.S3Region], properties[iceio.S3ClientRegion]),
		"use_path_style": properties["s3.path-style-access"],
	} {
		if value != "" {
			parameters.Set(name, value)
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()

	f.s3Parameters, f.configuredAt = parameters, time.Now()
	f.credentials = aws.Credentials{
		AccessKeyID: properties[iceio.S3AccessKeyID], SecretAccessKey: properties[iceio.S3SecretAccessKey],
		SessionToken: properties[iceio.S3SessionToken],
	}
}

// Retrieve implements aws.CredentialsProvider.
func (f *fileIO) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, age := f.vended()
	if age < maxCredentialAge {
		return credentials, nil
	}

	err := f.renew(ctx)
	credentials, _ = f.vended()

	return credentials, err
}

func (f *fileIO) vended() (credentials aws.Credentials, age time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()

	return f.credentials, time.Since(f.configuredAt)
}

// splitLocation returns the scheme as package storage names it.
func splitLocation(location string) (scheme, host, name string) {
	if path, isLocal := strings.CutPrefix(strings.TrimPrefix(location, "file:"), "/"); isLocal {
		return "file", "", strings.TrimLeft(path, "/")
	}

	scheme, rest, _ := strings.Cut(location, "://")
	host, name, _ = strings.Cut(rest, "/")

	if isS3(location) {
		scheme = "s3"
	}

	return scheme, host, name
}

// locate returns the store that holds a location, and its name there.
func (f *fileIO) locate(location string) (storage.Store, string, error) {
	scheme, host, name := splitLocation(location)
	if !slices.Contains([]string{"file", "s3", "gs", "hdfs"}, scheme) {
		return nil, "", blocked("bad_path", fmt.Errorf("sinkd cannot reach %s", location), "keep the table on a disk, S3, GCS or HDFS")
	}

	f.mu.Lock()
	defer f.mu.Unlock()

	root := scheme + "://" + host + "/"
	if scheme == "s3" {
		root += "?" + f.s3Parameters.Encode()
	}

	if f.stores[root] == nil {
		store, err := f.open(root)
		if err != nil {
			return nil, "", err
		}

		f.stores[root] = lake.Metered(store, f.instruments, f.table)
	}

	return f.stores[root], name, nil
}

func (f *fileIO) open(root string) (storage.Store, error) {
	location, err := storage.ParseURL(root)
	if err != nil {
		return nil, err
	}

	if location.Scheme == "s3" && f.credentials.HasKeys() {
		return cloud.OpenS3As(context.Background(), location, f)
	}

	return drivers.Open(context.Background(), root)
}

// folder returns the view of a store whose base is the location.
func (f *fileIO) folder(location string) (storage.Store, error) {
	store, name, err := f.locate(location)
	if err != nil {
		return nil, err
	}

	return storage.Sub(store, name)
}

func (f *fileIO) read(ctx context.Context, location string) ([]byte, error) {
	store, name, err := f.locate(location)
	if err != nil {
		return nil, err
	}

	return storage.ReadFile(ctx, store, name)
}

func (f *fileIO) write(ctx context.Context, location string, data []byte) error {
	store, name, err := f.locate(location)
	if err != nil {
		return err
	}

	return storage.WriteFile(ctx, store, name, data)
}

// remove deletes files, of which any may be gone already.
func (f *fileIO) remove(ctx context.Context, locations ...string) error {
	return storage.ForEach(locations, storage.Workers, func(location string) error {
		store, name, err := f.locate(location)
		if err != nil {
			return err
		}

		return store.Delete(ctx, name)
	})
}

// checkPresent fails with storage.ErrNotFound if one of the files is gone.
func (f *fileIO) checkPresent(ctx context.Context, locations []string) error {
	return storage.ForEach(locations, storage.Workers, func(location string) error {
		store, name, err := f.locate(location)
		if err == nil {
			_, err = store.Stat(ctx, name)
		}

		return err
	})
}

func (f *fileIO) close() error {
	f.mu.Lock()
	defer f.mu.Unlock()

	var errs []error
	for _, store := range f.stores {
		errs = append(errs, store.Close())
	}

	clear(f.stores)

	return errors.Join(errs...)
}
