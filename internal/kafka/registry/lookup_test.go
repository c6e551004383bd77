package registry_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
	"github.com/sinkd/sinkd/test/harness"
)

func newClient(t *testing.T, settings config.SchemaRegistry) *registry.Client {
	t.Helper()

	client, err := registry.New(settings)
	harness.Must(t, err)
	t.Cleanup(client.Close)

	return client
}

// texts returns a schema's text and those of its imports, or the verdict on the failure to get them.
func texts(t *testing.T, client *registry.Client, id registry.ID, from format.Origin) string {
	s, err := client.Schema(t.Context(), id, &from)
	if err != nil {
		return verdict(err)
	}

	all := s.Text
	for _, imported := range s.Imports {
		all += " " + imported.Text
	}

	return all
}

func TestAnIDIsLookedUpInItsTopicsContext(t *testing.T) {
	server := registrytest.Start(t)
	common := registry.Reference{Name: "common", Subject: "common", Version: 1}

	server.Register("plain-value", registry.Avro, "plain", common)
	server.Register("common", registry.Avro, "plain-common")
	server.Register(":.eu:orders-value", registry.Avro, "eu", common)
	server.Register(":.eu:common", registry.Avro, "eu-common")
	server.Register(":.us:orders-key", registry.Avro, "us")

	client := server.Client(t)
	formattest.Equal(t, texts(t, client, short(1), format.Origin{Topic: "plain"}), "plain plain-common")
	formattest.Equal(t, texts(t, client, short(1), format.Origin{Topic: "orders"}), "eu eu-common")
	formattest.Equal(t, texts(t, client, short(1), format.Origin{Topic: "orders", IsKey: true}), "us")
}

func TestASubjectThatTheRegistryRefusesIsLeftOut(t *testing.T) {
	server := registrytest.Start(t)
	server.Register("shop.Order", registry.Avro, "order")

	for status, ofUnknownID := range map[int]string{404: "bad record", 403: "denied", 422: "outage"} {
		server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			switch {
			case !r.URL.Query().Has("subject"):
				return false
			case status == http.StatusNotFound:
				registrytest.NoSuchSchema(w)
			default:
				w.WriteHeader(status)
			}

			return true
		})

		client := server.Client(t)
		formattest.Equal(t, texts(t, client, short(1), format.Origin{Topic: "orders"}), "order")
		formattest.Equal(t, texts(t, client, short(2), format.Origin{Topic: "orders"}), ofUnknownID)
	}
}

func TestALaggingNodeDoesNotGiveAnotherContextsSchema(t *testing.T) {
	server := registrytest.Start(t)
	server.Register("payments-value", registry.Avro, "of the default context")

	var asked atomic.Int32
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case !r.URL.Query().Has("subject"):
			return false
		case asked.Add(1) <= 2:
			registrytest.NoSuchSchema(w)
		default:
			_, _ = w.Write([]byte(`{"schema":"of the topic's context"}`))
		}

		return true
	})

	formattest.Equal(t, texts(t, server.Client(t), short(1), format.Origin{Topic: "orders"}), "of the topic's context")
}

func TestALaggingNodeIsAskedAgain(t *testing.T) {
	server := registrytest.Start(t)
	server.Register("common", registry.Avro, "common")

	id := server.Register("orders-value", registry.Avro, "order", registry.Reference{Name: "common", Subject: "common", Version: 1})

	for _, c := range []struct {
		id   registry.ID
		path string
	}{
		{short(id), "/schemas/ids/"},
		{short(id), "/subjects/"},
		{registry.ID{Kind: registry.GUID, GUID: registrytest.GUID(id)}, "/schemas/guids/"},
	} {
		var asked atomic.Int32
		server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			lags := strings.HasPrefix(r.URL.Path, c.path) && asked.Add(1) <= 5
			if lags {
				registrytest.NoSuchSchema(w)
			}

			return lags
		})

		client := newClient(t, config.SchemaRegistry{URL: config.URL(server.URL), MaxLag: time.Hour})
		formattest.Equal(t, texts(t, client, c.id, format.Origin{Topic: "orders"}), "order common")
	}
}

func TestABacklogOfUnknownIDsCostsOneWait(t *testing.T) {
	const maxLag = 500 * time.Millisecond

	server := registrytest.Start(t)
	client := newClient(t, config.SchemaRegistry{URL: config.URL(server.URL), MaxLag: maxLag})
	began := time.Now()
	old := format.Origin{Record: &records.Record{Timestamp: began.Add(-time.Hour).UnixMilli()}}

	formattest.Equal(t, texts(t, client, short(7), old), "bad record")

	if waited := time.Since(began); waited < maxLag {
		t.Errorf("the first id was given up after %s", waited)
	}

	formattest.Equal(t, texts(t, client, short(8), old), "bad record")

	if n := server.Requests("/schemas/ids/8"); n != 3 {
		t.Errorf("the second id was asked for %d times", n)
	}
}

func TestRetryAfterIsHeeded(t *testing.T) {
	server := registrytest.Start(t)
	server.Register("a", registry.Avro, "a")

	throttle := func(after string) *registry.Client {
		server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Retry-After", after)
			w.WriteHeader(http.StatusTooManyRequests)

			return true
		})

		client := server.Client(t)
		formattest.WantError(t, client.Ping(t.Context()), "429", "no request before")
		server.Intercept(nil)

		return client
	}

	for _, after := range []string{"120", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)} {
		formattest.Equal(t, texts(t, throttle(after), short(1), format.Origin{}), "outage")
	}

	client := throttle("1")
	time.Sleep(time.Second)
	formattest.Equal(t, texts(t, client, short(1), format.Origin{}), "a")
}

func TestOAuthTokensAndExtraHeadersAreSent(t *testing.T) {
	var issued, accepted atomic.Int32
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")

		if id, secret, _ := r.BasicAuth(); id != "sinkd" || secret != "s3cret" || r.FormValue("scope") != "read" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client","error_description":"s3cret"}`)

			return
		}

		fmt.Fprintf(w, `{"access_token":"%d","token_type":"Bearer","expires_in":3600}`, issued.Add(1))
	}))
	defer endpoint.Close()

	server := registrytest.Start(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		valid := r.Header.Get("Authorization") == fmt.Sprint("Bearer ", accepted.Load()) && r.Header.Get("Target-Sr-Cluster") == "lsrc-1"
		if !valid {
			w.WriteHeader(http.StatusUnauthorized)
		}

		return !valid
	})

	settings := config.SchemaRegistry{
		URL: config.URL(server.URL), Headers: map[string]string{"target-sr-cluster": "lsrc-1"},
		TokenURL: config.URL(endpoint.URL), ClientID: "sinkd", ClientSecret: "s3cret", Scopes: []string{"read"},
	}

	// A token serves until it is revoked.
	client := newClient(t, settings)
	for _, token := range []int32{1, 1, 2, 2} {
		accepted.Store(token)
		harness.Must(t, client.Ping(t.Context()))
		formattest.Equal(t, fmt.Sprint(issued.Load()), fmt.Sprint(token))
	}

	settings.ClientSecret = "wrong"
	err := newClient(t, settings).Ping(t.Context())
	formattest.Equal(t, verdict(err), "denied")
	formattest.WantError(t, err, "401 invalid_client; check schema_registry.token_url")
}

func TestApicuriosIDsAreAskedForInTheirOwnNumbering(t *testing.T) {
	server := registrytest.Start(t)
	server.Register("common", registry.Avro, `"c"`)
	id := server.Register("a", registry.Avro, `"a"`, registry.Reference{Name: "c", Subject: "common", Version: 1})

	content, global := uint64(id), registrytest.GlobalID(id)

	for _, c := range []struct {
		path   string
		ids    config.ApicurioID
		kind   registry.IDKind
		number uint64
		want   string
	}{
		{"", "", registry.LongID, global, `"a" "c"`},
		{"/apis/ccompat/v7", "", registry.LongID, global, `"a" "c"`},
		{"/apis/ccompat/v7", "", registry.GlobalID, global, `"a" "c"`},
		{"/apis/registry/v2", "", registry.ContentID, content, `"a" "c"`},
		{"/apis/registry/v3", "", registry.ShortID, content, `"a" "c"`},
		{"/apis/registry/v3", config.ApicurioIDGlobal, registry.ShortID, global, `"a" "c"`},
		{"/apis/registry/v2", config.ApicurioIDContent, registry.LongID, content, `"a" "c"`},
		{"/apis/registry/v2", "", registry.LongID, content, "bad record"},
		{"", "", registry.GlobalID, content, "bad record"},
		{"/wrong/apis/ccompat/v7", "", registry.LongID, global, "outage"},
	} {
		client := newClient(t, config.SchemaRegistry{URL: config.URL(server.URL + c.path), ApicurioID: c.ids})
		if got := texts(t, client, registry.ID{Kind: c.kind, Number: c.number}, format.Origin{}); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}

	// A registry that has only Confluent's API is asked through that.
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		isApicurios := strings.HasPrefix(r.URL.Path, "/apis/")
		if isApicurios {
			http.NotFound(w, r)
		}

		return isApicurios
	})

	formattest.Equal(t, texts(t, server.Client(t), registry.ID{Kind: registry.LongID, Number: content}, format.Origin{}), `"a" "c"`)
}
