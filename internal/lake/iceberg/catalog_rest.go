package iceberg

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	ice "github.com/apache/iceberg-go"
	icecatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/config"
)

// requestTimeout ends a call to a catalog that went silent.
const requestTimeout = time.Minute

// restCatalog speaks Iceberg's REST protocol. It connects when it is first needed.
type restCatalog struct {
	cfg       config.Iceberg
	transport *http.Transport

	mu     sync.Mutex
	client *rest.Catalog
}

func newRESTCatalog(cfg config.Iceberg) (*restCatalog, error) {
	tls, err := cfg.TLS.Build()
	if err != nil {
		return nil, err
	}

	registerSchemes()

	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tls, IdleConnTimeout: 30 * time.Second}

	return &restCatalog{cfg: cfg, transport: transport}, nil
}

// storageSettings is what the catalog says of a table's store. The library reveals that only to
// a file system that it opens, so this stands in for one. It is never asked for a file.
type storageSettings struct {
	iceio.IO
	properties ice.Properties
}

var registerSchemes = sync.OnceFunc(func() {
	for _, scheme := range s3Schemes {
		iceio.Register(scheme, func(_ context.Context, _ *url.URL, properties map[string]string) (iceio.IO, error) {
			return storageSettings{properties: properties}, nil
		})
	}
})

// bearerToken reads its file for each request, so that a rotated token needs no restart.
type bearerToken struct {
	token config.Secret
	file  string
}

func (b bearerToken) AuthHeader() (name, value string, err error) {
	token, err := b.token.OrFile(b.file)
	return "Authorization", "Bearer " + token, err
}

func (c *restCatalog) options() ([]rest.Option, error) {
	cfg := &c.cfg
	options := []rest.Option{rest.WithCustomTransport(c.transport), rest.WithWarehouseLocation(cfg.Warehouse)}

	if cfg.Token != "" || cfg.TokenFile != "" {
		options = append(options, rest.WithAuthManager(bearerToken{cfg.Token, cfg.TokenFile}))
	}

	if cfg.ClientID != "" {
		secret, err := cfg.ClientSecret.OrFile(cfg.ClientSecretFile)
		if err != nil {
			return nil, err
		}

		options = append(options, rest.WithCredential(cfg.ClientID+":"+secret), rest.WithScope(strings.Join(cfg.Scopes, " ")))
	}

	if cfg.TokenURL != "" {
		address, err := url.Parse(cfg.TokenURL.Reveal())
		if err != nil {
			return nil, fmt.Errorf("%s is not a URL", cfg.TokenURL)
		}

		options = append(options, rest.WithAuthURI(address))
	}

	if cfg.SigV4 != nil {
		options = append(options, rest.WithSigV4RegionSvc(cfg.SigV4.Region, cfg.SigV4.Service))
	}

	return options, nil
}

func (c *restCatalog) connect(ctx context.Context) (*rest.Catalog, error) {
	c.mu.Lock()
	client := c.client
	c.mu.Unlock()

	if client != nil {
		return client, nil
	}

	options, err := c.options()
	if err != nil {
		return nil, err
	}

	if client, err = rest.NewCatalog(ctx, "sinkd", c.cfg.Catalog.Reveal(), options...); err != nil {
		return nil, err
	}

	c.setClient(client)

	return client, nil
}

func (c *restCatalog) setClient(client *rest.Catalog) {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.client = client
}

// call makes requests, and says what their failure means.
func (c *restCatalog) call(ctx context.Context, what string, do func(context.Context, *rest.Catalog) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	client, err := c.connect(ctx)
	if err == nil {
		err = do(ctx, client)
	}

	switch {
	case err == nil:
		return nil
	case errors.Is(err, icecatalog.ErrNoSuchTable):
		return errNoTable
	case errors.Is(err, rest.ErrCommitFailed), errors.Is(err, icecatalog.ErrTableAlreadyExists):
		return errConflict
	}

	err = fmt.Errorf("%s in the catalog at %s: %w", what, c.cfg.Catalog, err)
	switch {
	case errors.Is(err, rest.ErrAuthorizationExpired):
		c.setClient(nil)
		return err
	case errors.Is(err, rest.ErrUnauthorized), errors.Is(err, rest.ErrForbidden), errors.Is(err, rest.ErrOAuthError):
		c.setClient(nil) // the next attempt reads the secret again, and gets a new token
		return blocked("access_denied", err, "check the credentials under iceberg, and let them read, create and change the table")
	case errors.Is(err, rest.ErrBadRequest):
		return blocked("catalog_refused", err,
			"check iceberg.catalog, to which sinkd itself adds /v1, iceberg.warehouse and iceberg.table; see the catalog's log too")
	default:
		return err
	}
}

func (c *restCatalog) load(ctx context.Context, t *Table) (metadata table.Metadata, err error) {
	err = c.call(ctx, "load "+t.name, func(ctx context.Context, client *rest.Catalog) error {
		loaded, err := client.LoadTable(ctx, t.identifier)
		if err != nil {
			return err
		}

		metadata = loaded.Metadata()

		if !isS3(loaded.MetadataLocation()) {
			return nil
		}

		files, err := loaded.FS(ctx)
		if settings, ok := files.(storageSettings); ok {
			t.files.configure(settings.properties)
		}

		return err
	})

	return metadata, err
}

func (c *restCatalog) create(ctx context.Context, t *Table, schema *ice.Schema, spec ice.PartitionSpec, properties ice.Properties) error {
	return c.call(ctx, "create "+t.name, func(ctx context.Context, client *rest.Catalog) error {
		createTable := func() error {
			_, err := client.CreateTable(ctx, t.identifier, schema, icecatalog.WithPartitionSpec(&spec), icecatalog.WithProperties(properties))
			return err
		}

		// The table comes first, as a user may be allowed that and no namespace.
		if err := createTable(); !errors.Is(err, icecatalog.ErrNoSuchNamespace) {
			return err
		}

		for depth := 1; depth < len(t.identifier); depth++ {
			err := client.CreateNamespace(ctx, t.identifier[:depth], ice.Properties{})
			if err != nil && !errors.Is(err, icecatalog.ErrNamespaceAlreadyExists) {
				return err
			}
		}

		return createTable()
	})
}

func (c *restCatalog) commit(ctx context.Context, t *Table, requirements []table.Requirement, updates []table.Update) error {
	return c.call(ctx, "commit to "+t.name, func(ctx context.Context, client *rest.Catalog) error {
		_, _, err := client.CommitTable(ctx, t.identifier, requirements, updates)
		return err
	})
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

func (c *restCatalog) close() error {
	c.transport.CloseIdleConnections()
	return nil
}
