package registrytest

import (
	"io"
	"net/http"
	"strconv"

	"github.com/sinkd/sinkd/internal/kafka/registry"
)

// globalOffset keeps Apicurio's two numberings apart, so that asking in the wrong one finds nothing.
const globalOffset = 1000

// GlobalID returns Apicurio's global id of a schema. The id that Register gave is its content id.
func GlobalID(id uint32) uint64 { return uint64(id) + globalOffset }

type artifactReference struct {
	Name     string `json:"name"`
	Artifact string `json:"artifactId"`
	Version  string `json:"version"`
}

// serveApicurio serves each subject as an artifact of the default group.
func (s *Server) serveApicurio(mux *http.ServeMux) {
	const version = "/groups/default/artifacts/{subject}/versions/{version}"

	for api, content := range map[string]string{"GET /apis/registry/v2": "", "GET /apis/registry/v3": "/content"} {
		for _, id := range []string{"/ids/globalIds/{global}", "/ids/contentIds/{content}"} {
			mux.HandleFunc(api+id, s.withArtifact(writeContent))
			mux.HandleFunc(api+id+"/references", s.withArtifact(writeReferences))
		}

		mux.HandleFunc(api+version+content, s.withArtifact(writeContent))
		mux.HandleFunc(api+version+"/references", s.withArtifact(writeReferences))
	}
}

func (s *Server) withArtifact(write func(http.ResponseWriter, registry.Document)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()

		if doc, found := s.findArtifact(r); found {
			write(w, doc)
		} else {
			answer(w, http.StatusNotFound, failure{Code: 404, Name: "ArtifactNotFoundException"})
		}
	}
}

func (s *Server) findArtifact(r *http.Request) (registry.Document, bool) {
	number := func(name string) int {
		n, _ := strconv.Atoi(r.PathValue(name))
		return n
	}

	versions := s.subjects[r.PathValue("subject")]

	switch {
	case number("version") >= 1 && number("version") <= len(versions):
		return s.documents[versions[number("version")-1]], true
	case number("global") > globalOffset:
		return s.find(uint32(number("global")-globalOffset), "")
	default:
		return s.find(uint32(number("content")), "")
	}
}

func writeContent(w http.ResponseWriter, doc registry.Document) {
	_, _ = io.WriteString(w, doc.Text) // the client has gone
}

func writeReferences(w http.ResponseWriter, doc registry.Document) {
	references := []artifactReference{}
	for _, r := range doc.References {
		references = append(references, artifactReference{Name: r.Name, Artifact: r.Subject, Version: strconv.Itoa(r.Version)})
	}

	answer(w, http.StatusOK, references)
}
