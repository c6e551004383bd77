package wire

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// An HTTP server waits for the end of a line, which the native greeting does not have.
func TestAnHTTPPortIsNamedAsTheLikelyMistake(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	address := server.Listener.Addr().String()
	c, err := parseConfig("clickhouse://"+address+"?dial_timeout=500ms", nil, nil)
	if err != nil {
		t.Fatal(err)
	}

	if _, err = dialTCP(t.Context(), c, address); err == nil || !strings.Contains(err.Error(), "start the DSN with http://") {
		t.Errorf("got %v", err)
	}
}

// lateLink is cancelled just as its statement succeeds.
type lateLink struct{ cancel func() }

func (lateLink) close() {}

func (l lateLink) run(context.Context, Request) error {
	l.cancel()
	return nil
}

func TestACancelledConnectionIsNotPooled(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	c, err := New("clickhouse://"+server.Listener.Addr().String(), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	s, err := c.Session(ctx)
	if err != nil {
		t.Fatal(err)
	}

	s.link, s.born = lateLink{cancel}, time.Now()
	err = s.Run(ctx, Request{})
	s.Close()

	if err != nil || len(c.idle) != 0 {
		t.Errorf("got %v, and %d pooled connections", err, len(c.idle))
	}
}
