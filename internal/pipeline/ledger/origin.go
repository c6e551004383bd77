package ledger

// Origin is how the topic that an entry was written for is related to the one that has its name now.
type Origin int

const (
	// SameTopic is the usual case.
	SameTopic Origin = iota
	// CopiedTopic is a mirror of it, to which a tool has brought the offset. Nothing else in the entry names its offsets.
	CopiedTopic
	// NewTopic has replaced it, and the commit is a leftover.
	NewTopic
)

// Topic is what tells a topic from others of its name. Either id may be empty.
type Topic struct{ ClusterID, TopicID string }

// WrittenFor reports whether nothing in the entry says that it is another topic's.
func (e Entry) WrittenFor(topic Topic) bool {
	if e.TopicID != "" && topic.TopicID != "" {
		return e.TopicID == topic.TopicID
	}

	return !e.ofOtherCluster(topic)
}

func (e Entry) ofOtherCluster(topic Topic) bool {
	return e.ClusterID != "" && topic.ClusterID != "" && e.ClusterID != topic.ClusterID
}

// Evidence is what a partition shows about an entry that was written for another topic.
type Evidence struct {
	// End is where the partition ends.
	End int64
	// HasMark is set if it has the record that the entry's mark names.
	HasMark bool
}

// OriginOf decides about an entry that was not WrittenFor the topic.
//
// Kafka removes a topic's commits with the topic, so one outlives it only if it was on its way at the time.
// It is then as sinkd wrote it, on this cluster, and about records that are gone.
func (e Entry) OriginOf(topic Topic, evidence Evidence) Origin {
	switch {
	case e.ofOtherCluster(topic), e.Moved, evidence.HasMark:
		return CopiedTopic
	case !e.notesOrigin() && e.Offset <= evidence.End:
		return CopiedTopic
	default:
		return NewTopic
	}
}
