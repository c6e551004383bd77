package template_test

import (
	"strconv"
	"testing"

	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/template"
)

func oneColumn(identity, name string) *schema.Schema {
	return schema.New(identity, []schema.Field{{Name: name}})
}

func TestMemoBuildsOnceForEachSetOfInputs(t *testing.T) {
	memo, builds := template.NewMemo[int](10), 0
	for range 3 {
		for want, key := range []template.Key{
			template.NewKey(oneColumn("id 1", "a"), oneColumn("db.t", "a"), "UTC"),
			template.NewKey(oneColumn("id 2", "a"), oneColumn("db.t", "a"), "UTC"),
			template.NewKey(oneColumn("id 1", "b"), oneColumn("db.t", "a"), "UTC"),
			template.NewKey(oneColumn("id 1", "a"), oneColumn("other.t", "a"), "UTC"),
			template.NewKey(oneColumn("id 1", "a"), oneColumn("db.t", "b"), "UTC"),
			template.NewKey(oneColumn("id 1", "a"), oneColumn("db.t", "a"), "Asia/Tokyo"),
			template.NewKey(nil, oneColumn("db.t", "a"), "UTC"),
		} {
			if got := memo.Get(key, func() int { builds++; return builds - 1 }); got != want {
				t.Errorf("key %d got plan %d", want, got)
			}
		}
	}
}

func TestMemoIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	memo, builds := template.NewMemo[int](4), map[string]int{}
	get := func(id string) {
		memo.Get(template.NewKey(oneColumn(id, "a"), oneColumn("t", "a"), ""), func() int { builds[id]++; return 0 })
	}

	for i := range 100 {
		get("hot")
		get(strconv.Itoa(i))
	}

	get("96")

	if builds["hot"] != 1 || builds["96"] != 2 {
		t.Errorf("the plan in use was built %d times, and one beyond the bound %d", builds["hot"], builds["96"])
	}
}

func TestABuildHoldsUpOnlyThoseWhoWantItsPlan(t *testing.T) {
	memo := template.NewMemo[int](4)
	key := func(id string) template.Key { return template.NewKey(nil, oneColumn(id, "a"), "") }

	began, finish, plans := make(chan struct{}), make(chan struct{}), make(chan int)
	for range 2 {
		go func() { plans <- memo.Get(key("slow"), func() int { close(began); <-finish; return 1 }) }()
	}

	<-began
	other := memo.Get(key("other"), func() int { return 2 })
	close(finish)

	if first, second := <-plans, <-plans; first != 1 || second != 1 || other != 2 {
		t.Errorf("got the plans %d, %d and %d", first, second, other)
	}
}
