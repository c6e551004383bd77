package logical

import (
	"testing"
	"time"
)

func TestEpochDayFollowsTheCalendar(t *testing.T) {
	for want := int64(-720_000); want < 3_000_000; want += 11 {
		year, month, day := time.Unix(want*86400, 0).UTC().Date()
		if got, ok := EpochDay(int64(year), int64(month), int64(day)); got != want || !ok {
			t.Fatalf("%d-%d-%d gave %d, %t; want %d", year, month, day, got, ok, want)
		}
	}

	for _, date := range [][3]int64{{2023, 2, 29}, {2024, 4, 31}, {2024, 0, 1}, {2024, 13, 1}, {2024, 1, 0}} {
		if _, ok := EpochDay(date[0], date[1], date[2]); ok {
			t.Errorf("%v is taken for a date", date)
		}
	}
}
