package firstrun

import (
	"fmt"
	"testing"
)

func TestCSVGetsTypedColumns(t *testing.T) {
	t.Parallel()

	u := newUser(t)
	u.broker.CreateTopic("sales", 1)
	u.broker.Produce("sales", 0, "id;zip;price;paid;at\r\n1;01234;1.50;true;2026-01-31 12:00:00\r\n2;90210;;false;2026-02-01 08:30:00\r\n")

	u.sinkd(0, "init", "sales", "--brokers", u.broker.Addr, "--dsn", u.db.DSN)
	u.sinkd(0, "run", "--until-caught-up")

	got := fmt.Sprint(u.db.Query("SELECT id + 1, zip, ifNull(price * 2, 0), NOT paid, toHour(at), ifNull(_rest, '') FROM sales ORDER BY id"))
	if want := "[[2 01234 3 false 12 ] [3 90210 0 true 8 ]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
