package connect

import "github.com/sinkd/sinkd/internal/kafka/registry"

// Split implements format.Splitter. A schema id stands before all of the documents.
func (r *reader) Split(message []byte, visit func(document []byte) error) error {
	if frame, err := registry.CutPrefix(message); err == nil {
		message = frame.Body
	}

	return r.scanner.Split(message, visit)
}
