package wire

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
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
