package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// HasMembers reports whether anybody has joined a group.
func (c *Cluster) HasMembers(ctx context.Context, group string) (bool, error) {
	described, err := kadm.NewClient(c.client).DescribeGroups(ctx, group)
	if err = cmp.Or(err, described[group].Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return false, fmt.Errorf("describe group %s: %w", group, err)
	}

	return len(described[group].Members) > 0, nil
}
