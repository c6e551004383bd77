// Package oauth gets tokens with OAuth's client credentials, for Kafka and for the schema registry.
package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/sinkd/sinkd/internal/config"
)

const requestTimeout = 30 * time.Second

// Client gives the tokens of one endpoint. It is safe for concurrent use.
type Client struct {
	TokenURL config.URL
	ID       string
	// Secret is called for each new token, so that rotation needs no restart.
	Secret func() (string, error)
	Scopes []string

	mu      sync.Mutex
	token   string
	renewAt time.Time
}

// EndpointError is a failure to get a token from the endpoint.
type EndpointError struct {
	Err error
	// Denied is set if the endpoint refused the client, so that waiting will not help.
	Denied bool
}

func (e *EndpointError) Error() string { return e.Err.Error() }
func (e *EndpointError) Unwrap() error { return e.Err }

// Token returns a token with at least half of its life left, because a broker ends a session when its token ends.
// An error is Secret's, or an *EndpointError.
func (c *Client) Token(ctx context.Context) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if time.Now().Before(c.renewAt) {
		return c.token, nil
	}

	secret, err := c.Secret()
	if err != nil {
		return "", err
	}

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	endpoint := clientcredentials.Config{ClientID: c.ID, ClientSecret: secret, TokenURL: c.TokenURL.Reveal(), Scopes: c.Scopes}
	token, err := endpoint.Token(ctx)
	if err != nil {
		return "", c.explain(err)
	}

	c.token = token.AccessToken
	c.renewAt = time.Now().Add(time.Until(token.Expiry) / 2)

	return c.token, nil
}

// Forget drops the token that is held, after a server has refused it.
func (c *Client) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.renewAt = time.Time{}
}

// explain leaves out the response's body and the full address, either of which may echo a secret.
func (c *Client) explain(err error) error {
	denied := false
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refusal.Response.StatusCode
		denied = status == http.StatusBadRequest || status == http.StatusUnauthorized || status == http.StatusForbidden
		err = fmt.Errorf("status %d %s", status, refusal.ErrorCode)
	} else if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}

	return &EndpointError{Err: fmt.Errorf("get an OAuth token from %s: %w", c.TokenURL, err), Denied: denied}
}
