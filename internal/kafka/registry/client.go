package registry

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/schemacache"
)

const (
	requestTimeout = 15 * time.Second
	maxAnswerBytes = 32 << 20
	checkURL       = "check that schema_registry.url is the registry's address"
)

// Client fetches each schema once. It is safe for concurrent use, and pipelines may share it.
type Client struct {
	settings config.SchemaRegistry
	address  string // holds no credentials
	query    string // may hold some
	http     *http.Client
	schemas  schemacache.Cache[uint32, *Schema]
	versions schemacache.Cache[string, *Document]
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

	return &Client{
		settings: settings,
		address:  u.Scheme + "://" + u.Host + strings.TrimRight(u.EscapedPath(), "/"),
		query:    u.RawQuery,
		http:     &http.Client{Transport: transport, Timeout: requestTimeout},
	}, nil
}

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Ping checks that the registry answers and accepts the credentials.
func (c *Client) Ping(ctx context.Context) error {
	// Reading an id is the only right that sinkd needs, and "no such schema" is a registry's answer too.
	if _, err := c.document(ctx, "/schemas/ids/1"); !errors.Is(err, errNotRegistered) {
		return err
	}

	return nil
}

// errNotRegistered is the registry's own word that it lacks a subject, version or id.
var errNotRegistered = errors.New("not registered")

func (c *Client) get(ctx context.Context, path string, doc *Document) error {
	request, err := c.newRequest(ctx, path)
	if err != nil {
		return c.outage(true, "%w", err)
	}

	response, err := c.http.Do(request)
	if err != nil {
		return c.unreachable(err)
	}
	defer response.Body.Close()

	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return c.unreachable(err)
	}

	if response.StatusCode != http.StatusOK {
		return c.refusal(path, response.StatusCode, body)
	}

	if json.Unmarshal(body, doc) != nil {
		return c.outage(false, "its answer to GET %s is not a schema in JSON; %s", path, checkURL)
	}

	return nil
}

// newRequest reads the secrets' files each time, so that rotation needs no restart.
func (c *Client) newRequest(ctx context.Context, path string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.address+path, nil)
	if err != nil {
		return nil, err
	}

	request.URL.RawQuery = strings.Trim(request.URL.RawQuery+"&"+c.query, "&")
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	request.Header.Set("User-Agent", "sinkd")

	token, err := c.settings.Token.OrFile(c.settings.TokenFile)
	if err != nil {
		return nil, fmt.Errorf("schema_registry.token_file: %w", err)
	}

	password, err := c.settings.Password.OrFile(c.settings.PasswordFile)
	if err != nil {
		return nil, fmt.Errorf("schema_registry.password_file: %w", err)
	}

	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	} else if c.settings.Username != "" {
		request.SetBasicAuth(c.settings.Username, password)
	}

	return request, nil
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

// refusal never quotes the body, in which a proxy may echo the request's credentials.
func (c *Client) refusal(path string, status int, body []byte) error {
	var answer struct {
		Code int `json:"error_code"`
	}

	_ = json.Unmarshal(body, &answer) // what is not JSON has no code
	got := fmt.Sprintf("GET %s got %d %s", path, status, http.StatusText(status))
	switch {
	case status == http.StatusNotFound && answer.Code >= 40401 && answer.Code <= 40403:
		return errNotRegistered
	case status == http.StatusUnauthorized:
		return c.outage(true, "%s; check schema_registry's username and password, or its token", got)
	case status == http.StatusForbidden:
		return c.outage(true, "%s; allow these credentials to read the schema's subject", got)
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return c.outage(false, "%s; see the registry's log if this lasts", got)
	default:
		return c.outage(false, "%s, which is not a registry's answer; %s", got, checkURL)
	}
}

func (c *Client) outage(denied bool, message string, args ...any) error {
	return &format.OutageError{Denied: denied, Err: fmt.Errorf("schema registry %s: %w", c.address, fmt.Errorf(message, args...))}
}
