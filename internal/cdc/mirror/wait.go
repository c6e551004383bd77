package mirror

// Wait is a row that takes values from the change before it, where that
// change could be in another partition and not delivered yet.
type Wait struct {
	Topic     string
	Partition int32
	// Offset and Timestamp are the row's in Kafka.
	Offset, Timestamp int64
	// Moved is set if the change before is a delete of another key that has not been found.
	Moved bool
}
