package iceberg

import (
	"context"
	"testing"

	"github.com/apache/iceberg-go/table"
)

// A meddlingCatalog lets a test act between the steps of a commit. Each hook is called once.
type meddlingCatalog struct {
	catalog
	afterLoad func()
	// insteadOfCommit may send the request later, or never.
	insteadOfCommit func(send func() error) error
}

func (c *meddlingCatalog) load(ctx context.Context, t *Table) (table.Metadata, error) {
	metadata, err := c.catalog.load(ctx, t)

	if hook := c.afterLoad; hook != nil {
		c.afterLoad = nil
		hook()
	}

	return metadata, err
}

func (c *meddlingCatalog) commit(ctx context.Context, t *Table, requirements []table.Requirement, updates []table.Update) error {
	send := func() error { return c.catalog.commit(ctx, t, requirements, updates) }

	hook := c.insteadOfCommit
	if hook == nil {
		return send()
	}

	c.insteadOfCommit = nil

	return hook(send)
}

func (f *fixture) meddle() *meddlingCatalog {
	meddler := &meddlingCatalog{catalog: f.sink.catalog}
	f.sink.catalog = meddler

	return meddler
}

// A gateway sent the request twice. The second copy met a conflict, and the first arrives after the next load.
func TestACommitThatArrivesAfterItsConflictFindsItsFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inFolder(t), "id Int64")

	meddler := f.meddle()
	meddler.insteadOfCommit = func(send func() error) error {
		meddler.afterLoad = func() { must(t, send()) }
		return errConflict
	}

	f.deliver(ids(0, 1)...)
	f.wantEverySnapshotWhole()
	equal(t, f.values("id"), []string{"0"})
}

func TestACommitBeginsAgainIfItsSnapshotExpiresAfterTheLoad(t *testing.T) {
	t.Parallel()
	cfg := inFolder(t)
	f, other := newFixture(t, cfg, "id Int64"), newFixture(t, cfg, "")
	f.deliver(ids(0, 1)...)

	f.meddle().afterLoad = func() {
		other.deliver(ids(1, 2)...)
		other.maintainNow()
	}

	f.deliver(ids(2, 3)...)
	equal(t, f.values("id"), numbered("%d", 0, 3))
}
