package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/storage"
)

// Iceberg is an Iceberg sink. Pass each dotted part of Table through Router.Expand.
type Iceberg struct {
	Catalog          URL          `yaml:"catalog" is:"required" doc:"A REST catalog's http:// or https:// address, or a local folder, which needs no service."`
	Table            string       `yaml:"table" is:"required,template" doc:"The namespace and the table, such as shop.events. In a local folder it lies at FOLDER/shop/events."`
	PartitionBy      []string     `yaml:"partition_by" doc:"For a table that sinkd creates: a column, or year, month, day or hour of one, or bucket(N, column) or truncate(N, column)."`
	Rotate           Rotate       `yaml:"rotate" doc:"All open files are committed when any of them reaches one of these."`
	Maintenance      *Maintenance `yaml:"maintenance" doc:"Compaction and expiry. Without this key they have their defaults, and are done only in tables that sinkd created."`
	Compression      string       `yaml:"compression" default:"zstd" enum:"zstd,snappy,gzip,none" doc:"The codec for pages."`
	MaxOpenFiles     int          `yaml:"max_open_files" default:"128" min:"1" doc:"The most files that a table has open at once."`
	Warehouse        string       `yaml:"warehouse" doc:"Which of a REST catalog's warehouses to use."`
	Token            Secret       `yaml:"token" doc:"A bearer token for the catalog."`
	TokenFile        string       `yaml:"token_file" is:"file" doc:"A file that holds the token, read for each request."`
	ClientID         string       `yaml:"client_id" doc:"The OAuth client, to get tokens with client credentials."`
	ClientSecret     Secret       `yaml:"client_secret" doc:"The OAuth client's secret."`
	ClientSecretFile string       `yaml:"client_secret_file" is:"file" doc:"A file that holds the client's secret, read again when the catalog refuses it."`
	TokenURL         URL          `yaml:"token_url" doc:"The OAuth token endpoint. Default: the catalog's own."`
	Scopes           []string     `yaml:"scopes" doc:"OAuth scopes to ask for. Default: catalog."`
	SigV4            *SigV4       `yaml:"sigv4" doc:"Sign requests to the catalog with the AWS credentials of the environment."`
	TLS              *TLS         `yaml:"tls" doc:"Certificates for an https:// address."`
}

// SigV4 says what requests to an AWS service are signed for.
type SigV4 struct {
	Region  string `yaml:"region" is:"required" doc:"The service's region."`
	Service string `yaml:"service" is:"required" doc:"The service's signing name, such as glue or s3tables."`
}

// Maintenance keeps an Iceberg table compact.
type Maintenance struct {
	Enabled       bool          `yaml:"enabled" default:"true" doc:"Whether sinkd run does it. sinkd maintain does it in either case."`
	TargetBytes   Size          `yaml:"target_bytes" default:"256MiB" min:"1" doc:"Files of under half this size are merged into files of up to this size."`
	KeepSnapshots time.Duration `yaml:"keep_snapshots" default:"24h" doc:"How long a snapshot is kept after the next has replaced it, within max_snapshots. Its data files stay this long in any case, for running queries."`
	MaxSnapshots  int           `yaml:"max_snapshots" default:"40" min:"1" doc:"The most snapshots that expiry leaves, however young, since each commit rewrites the list of them. Raise it for longer time travel."`
}

// DefaultMaintenance returns the settings of an empty maintenance key.
func DefaultMaintenance() Maintenance { return defaults[Maintenance]() }

// IsREST reports whether the catalog is a service, and not a folder.
func (i Iceberg) IsREST() bool {
	address := strings.ToLower(i.Catalog.Reveal())
	return strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://")
}

func (d *decoder) validateIceberg(p *Pipeline, pipelinePath string, router *Router) {
	i, path := p.Iceberg, pipelinePath+".iceberg"
	if i.IsREST() {
		d.validateCatalogAccess(i, path)
	} else {
		d.validateCatalogFolder(i, path)
	}

	if parts := strings.Split(i.Table, "."); len(parts) < 2 || slices.Contains(parts, "") || strings.Contains(i.Table, "/") {
		d.add(path+".table", fmt.Sprintf("%q is not a namespace and a table", i.Table), "write them with a dot between, such as shop.events")
	}

	d.validateTemplate(&i.Table, path+".table", router)

	if p.Envelope == EnvelopeDebezium && p.Mode == ModeMirror {
		d.add(pipelinePath+".mode", "is mirror, which the Iceberg sink cannot keep",
			"set mode: history to store every change, or mirror the table to ClickHouse")
	}
}

func (d *decoder) validateCatalogAccess(i *Iceberg, path string) {
	d.validateURL(i.Catalog, path+".catalog", "http://localhost:8181", "http", "https")
	d.validateTLS(i.TLS, path+".tls")

	if i.TokenURL != "" {
		d.validateURL(i.TokenURL, path+".token_url", "https://login.example.com/oauth/token", "http", "https")
	}

	hasToken := d.secretGiven(i.Token, i.TokenFile, path+".token")

	hasSecret := d.secretGiven(i.ClientSecret, i.ClientSecretFile, path+".client_secret")

	switch {
	case i.ClientID == "":
		d.refuse(path, "is only used with client_id", "add client_id, or remove it", "client_secret", "client_secret_file", "token_url", "scopes")
	case hasToken:
		d.add(path+".client_id", "is set together with a token", "keep one of them")
	case !hasSecret:
		d.add(path+".client_id", "has no secret", "add client_secret or client_secret_file")
	}
}

func (d *decoder) validateCatalogFolder(i *Iceberg, path string) {
	d.refuse(path, "only applies to a REST catalog", "remove it",
		"warehouse", "token", "token_file", "client_id", "client_secret", "client_secret_file", "token_url", "scopes", "sigv4", "tls")

	folder := i.Catalog.Reveal()
	location, err := storage.ParseURL(folder)

	switch {
	case err != nil || location.Scheme != "file":
		d.add(path+".catalog", "is neither a REST catalog nor a local folder",
			"write the catalog's http:// or https:// address; only a local disk can keep tables with no catalog service")
	case strings.HasPrefix(folder, "~"):
		d.add(path+".catalog", "only a shell expands ~", "write ${HOME}")
	case !filepath.IsAbs(location.Path):
		i.Catalog = URL(filepath.Join(d.dir, folder))
	}
}
