// Package registrytest serves the read side of Confluent's and Apicurio's REST APIs, for tests and benchmarks.
package registrytest

import (
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka/registry"
)

// Server is a registry on the loopback interface. It is safe for concurrent use.
type Server struct {
	URL string

	http      *httptest.Server
	mu        sync.Mutex
	documents []registry.Document // in the order of their registration
	ids       []uint32            // of the documents, each within its context
	subjects  map[string][]int    // indexes of documents
	requests  map[string]int
	intercept func(http.ResponseWriter, *http.Request) bool
}

// New starts a registry, which the caller must close. With a configuration it speaks TLS.
func New(tlsConfig *tls.Config) *Server {
	s := &Server{subjects: map[string][]int{}, requests: map[string]int{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /schemas/ids/{id}", s.byID)
	mux.HandleFunc("GET /schemas/guids/{guid}", s.byGUID)
	mux.HandleFunc("GET /subjects/{subject}/versions/{version}", s.byVersion)
	mux.HandleFunc("GET /apis/ccompat/v7/schemas/ids/{id}", s.byID)
	s.serveApicurio(mux)

	s.http = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests[r.URL.Path]++
		intercept := s.intercept
		s.mu.Unlock()

		if intercept == nil || !intercept(w, r) {
			mux.ServeHTTP(w, r)
		}
	}))

	s.http.TLS = tlsConfig

	if tlsConfig != nil {
		s.http.StartTLS()
	} else {
		s.http.Start()
	}

	s.URL = s.http.URL

	return s
}

// Start starts a registry that ends with the test.
func Start(t testing.TB) *Server {
	s := New(nil)
	t.Cleanup(s.Close)

	return s
}

// Close stops the registry.
func (s *Server) Close() { s.http.Close() }

// Client returns a new client of the registry, which ends with the test.
func (s *Server) Client(t testing.TB) *registry.Client {
	t.Helper()

	client, err := registry.New(config.SchemaRegistry{URL: config.URL(s.URL)})
	if err != nil {
		t.Fatal(err)
	}

	t.Cleanup(client.Close)

	return client
}

// Register adds the next version of a subject, unchecked, and returns its id. Both count from 1.
// A subject such as :.eu:orders-value lies in a context, which has ids of its own.
func (s *Server) Register(subject string, kind registry.Type, text string, references ...registry.Reference) uint32 {
	s.mu.Lock()
	defer s.mu.Unlock()

	if kind == registry.Avro {
		kind = "" // as Confluent's registry leaves it out
	}

	id := uint32(1)
	for _, other := range s.documents {
		if contextOf(other.Subject) == contextOf(subject) {
			id++
		}
	}

	s.subjects[subject] = append(s.subjects[subject], len(s.documents))
	s.documents = append(s.documents, registry.Document{Subject: subject, Type: kind, Text: text, References: references})
	s.ids = append(s.ids, id)

	return id
}

func contextOf(subject string) string { return subject[:strings.LastIndexByte(subject, ':')+1] }

// GUID returns the GUID of the schema that has an id in the default context.
func GUID(id uint32) uuid.UUID { return uuid.NewSHA1(uuid.Nil, AppendHeader(nil, id)) }

// AppendHeader appends Confluent's framing for a schema id.
func AppendHeader(dst []byte, id uint32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, 0), id)
}

// find returns the schema with an id under a subject of any context, or else in the default context.
func (s *Server) find(id uint32, subject string) (found registry.Document, ok bool) {
	for i, doc := range s.documents {
		schemaContext := contextOf(doc.Subject)

		switch {
		case s.ids[i] != id:
		case doc.Subject == schemaContext+subject:
			return doc, true
		case schemaContext == "":
			found, ok = doc, true
		}
	}

	return found, ok
}

// Intercept shows each request to handle first, which reports whether it has answered. Nil ends that.
func (s *Server) Intercept(handle func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()

	s.intercept = handle
}

// FailWith answers every request with a status and no registry's error code, as a proxy does. Zero ends that.
func (s *Server) FailWith(status int) {
	s.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		if status != 0 {
			http.Error(w, http.StatusText(status), status)
		}

		return status != 0
	})
}

// Requests returns how often a path, such as /schemas/ids/1, has been asked for.
func (s *Server) Requests(path string) int {
	s.mu.Lock()
	defer s.mu.Unlock()

	return s.requests[path]
}

func (s *Server) byID(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()

	id, err := strconv.ParseInt(r.PathValue("id"), 10, 32)
	doc, found := s.find(uint32(id), r.URL.Query().Get("subject"))

	switch {
	case err != nil:
		notFound(w, 404, "HTTP 404 Not Found")
	case !found:
		NoSuchSchema(w)
	default:
		answer(w, http.StatusOK, doc)
	}
}

func (s *Server) byGUID(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()

	for i, doc := range s.documents {
		if contextOf(doc.Subject) == "" && GUID(s.ids[i]).String() == r.PathValue("guid") {
			answer(w, http.StatusOK, doc)
			return
		}
	}

	NoSuchSchema(w)
}

// NoSuchSchema answers as a registry that lacks the schema.
func NoSuchSchema(w http.ResponseWriter) { notFound(w, 40403, "Schema not found") }

func (s *Server) byVersion(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()

	indexes := s.subjects[r.PathValue("subject")]

	version, _ := strconv.Atoi(r.PathValue("version"))
	if version == -1 {
		version = len(indexes)
	}

	switch {
	case len(indexes) == 0:
		notFound(w, 40401, "Subject not found")
	case version < 1 || version > len(indexes):
		notFound(w, 40402, "Version not found")
	default:
		answer(w, http.StatusOK, s.documents[indexes[version-1]])
	}
}

type failure struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
	Name    string `json:"name,omitempty"`
}

func notFound(w http.ResponseWriter, code int, message string) {
	answer(w, http.StatusNotFound, failure{Code: code, Message: message})
}

func answer[T registry.Document | failure | []artifactReference](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}
