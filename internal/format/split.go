package format

// Splitter is a Reader of a format in which one message can hold several documents.
type Splitter interface {
	Reader
	// Split calls visit with each document in turn, for Open to take before visit returns. It stops at the first error.
	Split(message []byte, visit func(document []byte) error) error
}
