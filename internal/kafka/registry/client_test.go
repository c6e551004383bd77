package registry_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
	"github.com/sinkd/sinkd/test/harness"
)

func verdict(err error) string {
	outage, ok := errors.AsType[*format.OutageError](err)
	switch {
	case err == nil:
		return "good"
	case !ok:
		return "bad record"
	case outage.Denied:
		return "denied"
	}

	return "outage"
}

func short(id uint32) registry.ID { return registry.ID{Number: uint64(id)} }

func fetch(t *testing.T, settings config.SchemaRegistry) error {
	t.Helper()

	client, err := registry.New(settings)
	harness.Must(t, err)
	defer client.Close()

	_, err = client.Schema(t.Context(), short(1), formattest.Nowhere)

	return err
}

func TestEachSchemaIsFetchedOnce(t *testing.T) {
	server := registrytest.Start(t)
	ref := func(name string) registry.Reference {
		return registry.Reference{Name: name, Subject: "dir/" + name, Version: 1}
	}

	server.Register("dir/d", registry.Protobuf, "D")
	server.Register("dir/b", registry.Protobuf, "B", ref("d"))
	server.Register("dir/c", registry.Protobuf, "C", ref("d"), ref("c"))
	first := server.Register("a", registry.Protobuf, "A", ref("b"), ref("c"))
	second := server.Register("a", registry.Protobuf, "A", ref("b"), ref("c"))
	imports := []registry.Import{{Name: "d", Text: "D"}, {Name: "b", Text: "B"}, {Name: "c", Text: "C"}}

	client := server.Client(t)
	var readers sync.WaitGroup
	for i := range uint32(32) {
		readers.Go(func() {
			got, err := client.Schema(t.Context(), short(first+i%2), formattest.Nowhere)
			if err != nil || got.Text != "A" || !reflect.DeepEqual(got.Imports, imports) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}

	readers.Wait()

	for _, path := range []string{fmt.Sprint("/schemas/ids/", first), fmt.Sprint("/schemas/ids/", second), "/subjects/dir/d/versions/1"} {
		if n := server.Requests(path); n != 1 {
			t.Errorf("%s was asked for %d times", path, n)
		}
	}
}

func TestOnlyTheRegistrysOwnWordMakesARecordBad(t *testing.T) {
	server := registrytest.Start(t)
	client := server.Client(t)
	id := server.Register("a", registry.Avro, `"int"`)

	check := func(id uint32, kind registry.Type, want, says string) {
		t.Helper()

		s, err := client.Schema(t.Context(), short(id), formattest.Nowhere)
		if err == nil {
			err = s.Expect(kind)
		}

		formattest.Equal(t, verdict(err), want)

		if says != "" {
			formattest.WantError(t, err, says)
		}
	}

	for status, want := range map[int]string{404: "outage", 400: "outage", 429: "outage", 500: "outage", 503: "outage", 401: "denied", 403: "denied"} {
		server.FailWith(status)
		check(id, registry.Avro, want, fmt.Sprint(status))
		formattest.Equal(t, verdict(client.Ping(t.Context())), want)
	}

	for _, page := range []string{"<html>sign in</html>", "{}"} {
		server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			_, _ = w.Write([]byte(page))
			return true
		})

		check(id, registry.Avro, "outage", "schema_registry.url")
	}

	server.Intercept(nil)
	harness.Must(t, client.Ping(t.Context()))
	check(id, registry.Avro, "good", "")
	check(id, registry.Protobuf, "bad record", "format: avro")
	check(99, registry.Avro, "bad record", "has no schema 99")
	check(99, registry.Avro, "bad record", "has no schema 99")

	if n := server.Requests("/schemas/ids/99"); n != 3 {
		t.Errorf("an unknown id was asked for %d times", n)
	}

	check(1<<31, registry.Avro, "bad record", "not a schema id")
	check(server.Register("b", registry.Avro, `"x"`, registry.Reference{Name: "x", Subject: "gone", Version: 1}), registry.Avro, "denied", `subject "gone"`)
	server.Close()
	check(id, registry.Avro, "good", "")
	check(100, registry.Avro, "outage", "is running")
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	server := registrytest.Start(t)
	server.Register("a", registry.Avro, `"int"`)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		user, password, _ := r.BasicAuth()
		if user == "app" && password == "s3cret" || r.Header.Get("Authorization") == "Bearer s3cret" {
			return false
		}

		http.Error(w, password+r.Header.Get("Authorization"), http.StatusUnauthorized)

		return true
	})

	ways := func(secret config.Secret) []config.SchemaRegistry {
		url, file := config.URL(server.URL+"/?key=s3cret"), harness.WriteFile(t, "secret", secret.Reveal()+"\n")
		return []config.SchemaRegistry{
			{URL: url, Username: "app", Password: secret}, {URL: url, Username: "app", PasswordFile: file},
			{URL: url, Token: secret}, {URL: url, TokenFile: file},
			{URL: config.URL(strings.Replace(server.URL, "//", "//app:"+secret.Reveal()+"@", 1))},
		}
	}

	refused := func(settings config.SchemaRegistry, want string) {
		if err := fetch(t, settings); verdict(err) != want || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %s and no secret", err, want)
		}
	}

	for _, settings := range ways("s3cret") {
		harness.Must(t, fetch(t, settings))
	}

	for _, settings := range ways("old-s3cret") {
		refused(settings, "denied")
	}

	rotated := ways("old-s3cret")[3]
	client, err := registry.New(rotated)
	harness.Must(t, err)
	formattest.Equal(t, verdict(client.Ping(t.Context())), "denied")
	harness.Must(t, os.WriteFile(rotated.TokenFile, []byte("s3cret"), 0o600))
	harness.Must(t, client.Ping(t.Context()))

	server.Close()

	for _, settings := range ways("s3cret") {
		refused(settings, "outage")
	}
}

func TestTLSChecksTheRegistrysCertificate(t *testing.T) {
	certs := harness.GenerateCerts(t)
	server := registrytest.New(certs.ServerConfig())
	defer server.Close()

	server.Register("a", registry.Avro, `"int"`)
	settings := config.SchemaRegistry{URL: config.URL(server.URL)}
	err := fetch(t, settings)
	formattest.Equal(t, verdict(err), "outage")
	formattest.WantError(t, err, "tls.ca_file")
	settings.TLS = &config.TLS{CAFile: certs.CAFile}
	harness.Must(t, fetch(t, settings))
}
