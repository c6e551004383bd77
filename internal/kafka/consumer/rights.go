package consumer

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Ping returns nil if a broker answers and accepts the credentials.
func (c *Cluster) Ping(ctx context.Context) error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	_, err := request.RequestWith(ctx, c.client)

	return err
}

// MayUse returns, for each topic, nil or the error that the operation would meet. It creates no topic.
func (c *Cluster) MayUse(ctx context.Context, operation kmsg.ACLOperation, topics ...string) (map[string]error, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.IncludeTopicAuthorizedOperations, request.Topics = true, []kmsg.MetadataRequestTopic{}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}

	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return nil, fmt.Errorf("read Kafka's metadata: %w", err)
	}

	refusals := map[string]error{}
	for _, topic := range response.Topics {
		allows := func(operation kmsg.ACLOperation) bool { return topic.AuthorizedOperations&(1<<operation) != 0 }
		refusal := kerr.ErrorForCode(topic.ErrorCode)

		// Whoever sees a topic may describe it, so a broker that denies that does not list operations.
		if refusal == nil && allows(kmsg.ACLOperationDescribe) && !allows(operation) {
			refusal = kerr.TopicAuthorizationFailed
		}

		if refusal != nil && topic.Topic != nil {
			refusals[*topic.Topic] = fmt.Errorf("topic %s: %w", *topic.Topic, refusal)
		}
	}

	return refusals, nil
}

// MayJoin asks with the heartbeat of a member that does not exist, which needs the same right and disturbs nobody.
func (c *Cluster) MayJoin(ctx context.Context, group string) error {
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.MemberID, request.Generation = group, "sinkd-check", -1

	response, err := request.RequestWith(ctx, c.client)
	if err == nil && response.ErrorCode == kerr.GroupAuthorizationFailed.Code {
		err = kerr.GroupAuthorizationFailed
	}

	if err != nil {
		return fmt.Errorf("group %s: %w", group, err)
	}

	return nil
}
