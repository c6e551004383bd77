package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/schemacache"
	"github.com/sinkd/sinkd/internal/kafka/oauth"
)

const (
	requestTimeout = 15 * time.Second
	maxAnswerBytes = 32 << 20
	checkURL       = "check that schema_registry.url is the registry's address"
)

// Client fetches each schema once for a topic. It is safe for concurrent use, and pipelines may share it.
type Client struct {
	settings config.SchemaRegistry
	address  string // holds no credentials
	query    string // may hold some
	apicurio apicurioAPI
	http     *http.Client
	tokens   *oauth.Client // nil without token_url

	schemas    schemacache.Cache[lookup, *Schema]
	references schemacache.Cache[string, *entry]
	misses     misses
	// throttled is the latest refusal that came with Retry-After.
	throttled atomic.Pointer[refusalError]
}

// New returns a client without contacting the registry.
func New(settings config.SchemaRegistry) (*Client, error) {
	u, err := url.Parse(settings.URL.Reveal())
	if err != nil || u.Host == "" {
		return nil, fmt.Errorf("schema_registry.url: %s is not an address such as http://localhost:8081", settings.URL)
	}

	if u.User != nil && settings.Username == "" {
		settings.Username = u.User.Username()
	}

	if password, ok := u.User.Password(); ok && settings.Password == "" {
		settings.Password = config.Secret(password)
	}

	tlsConfig, err := settings.TLS.Build()
	if err != nil {
		return nil, fmt.Errorf("schema_registry.%w", err)
	}

	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig, IdleConnTimeout: 30 * time.Second}
	address := u.Scheme + "://" + u.Host + strings.TrimRight(u.EscapedPath(), "/")

	c := &Client{
		settings: settings,
		address:  address,
		query:    u.RawQuery,
		apicurio: newApicurioAPI(address, settings.ApicurioID),
		http:     &http.Client{Transport: transport, Timeout: requestTimeout},
	}

	if settings.TokenURL != "" {
		secret := func() (string, error) { return settings.ClientSecret.OrFile(settings.ClientSecretFile) }
		c.tokens = &oauth.Client{TokenURL: settings.TokenURL, ID: settings.ClientID, Secret: secret, Scopes: settings.Scopes}
	}

	return c, nil
}

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Ping checks that the registry answers and accepts the credentials.
func (c *Client) Ping(ctx context.Context) error {
	// Reading an id is the only right that sinkd needs, and "no such schema" is a registry's answer too.
	_, err := c.byID(ctx, lookup{id: ID{Number: 1}}, true)
	if errors.Is(err, errNotRegistered) {
		return nil
	}

	return err
}

// get returns the body of the answer to a GET. Every error is a *format.OutageError.
func (c *Client) get(ctx context.Context, api, path string) ([]byte, error) {
	if refused := c.throttled.Load(); refused != nil && time.Now().Before(refused.retryAt) {
		return nil, c.outage(false, "%w", refused)
	}

	body, err := c.send(ctx, api, path)

	// A token can be revoked before it expires.
	if refused := refusalIn(err); refused != nil && refused.status == http.StatusUnauthorized && c.tokens != nil {
		c.tokens.Forget()
		return c.send(ctx, api, path)
	}

	return body, err
}

func (c *Client) send(ctx context.Context, api, path string) ([]byte, error) {
	request, err := c.newRequest(ctx, api+path)
	if err != nil {
		return nil, err
	}

	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unreachable(err)
	}
	defer response.Body.Close()

	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return nil, c.unreachable(err)
	}

	if response.StatusCode == http.StatusOK {
		return body, nil
	}

	refused := newRefusal(request.URL.Path, response, body)
	if !refused.retryAt.IsZero() {
		c.throttled.Store(refused)
	}

	return nil, c.outage(refused.isDenial(), "%w", refused)
}

func (c *Client) newRequest(ctx context.Context, address string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, c.outage(true, "%w", err)
	}

	request.URL.RawQuery = strings.Trim(request.URL.RawQuery+"&"+c.query, "&")
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json, */*;q=0.1")
	request.Header.Set("User-Agent", "sinkd")

	for name, value := range c.settings.Headers {
		request.Header.Set(name, value)
	}

	// net/http takes this one header from a field.
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}

	return request, c.authorize(request)
}

// authorize reads the secrets' files each time, so that rotation needs no restart.
func (c *Client) authorize(request *http.Request) error {
	token, err := c.token(request.Context())
	if err != nil {
		return err
	}

	password, err := c.settings.Password.OrFile(c.settings.PasswordFile)
	if err != nil {
		return c.outage(true, "schema_registry.password_file: %w", err)
	}

	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	} else if c.settings.Username != "" {
		request.SetBasicAuth(c.settings.Username, password)
	}

	return nil
}

func (c *Client) token(ctx context.Context) (string, error) {
	if c.tokens == nil {
		token, err := c.settings.Token.OrFile(c.settings.TokenFile)
		if err != nil {
			return "", c.outage(true, "schema_registry.token_file: %w", err)
		}

		return token, nil
	}

	token, err := c.tokens.Token(ctx)
	if failure, ok := errors.AsType[*oauth.EndpointError](err); ok {
		return "", c.outage(failure.Denied, "%w; check schema_registry.token_url, client_id, client_secret and scopes", err)
	}

	if err != nil {
		return "", c.outage(true, "schema_registry.client_secret_file: %w", err)
	}

	return token, nil
}

func (c *Client) unreachable(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // without the URL, whose query may be secret
	}

	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return c.outage(false, "%w; set schema_registry.tls.ca_file or server_name", err)
	}

	return c.outage(false, "%w; check schema_registry.url and that the registry is running", err)
}

func (c *Client) outage(denied bool, message string, args ...any) error {
	return &format.OutageError{Denied: denied, Err: fmt.Errorf("schema registry %s: %w", c.address, fmt.Errorf(message, args...))}
}
