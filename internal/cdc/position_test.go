package cdc

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// sqlServerChange is a commit's LSN, a change's, and its serial number.
type sqlServerChange [7]uint64

func (c sqlServerChange) position() uint64 {
	const lsn = "%08x:%08x:%04x"
	return sqlServerPosition(fmt.Appendf(nil, lsn, c[0], c[1], c[2]), fmt.Appendf(nil, lsn, c[3], c[4], c[5]), c[6])
}

func TestSQLServerPositionsAreAsReleased(t *testing.T) {
	// Each number is its length and its bits after the first. The two single bits say that the change shares the commit's file and block.
	const want = 0b00110_00111_01011_1101011000_00011_01_1_1_00010_1_00001 << 18

	if got := (sqlServerChange{0x27, 0x758, 5, 0x27, 0x758, 3, 1}).position(); got != want {
		t.Errorf("got %d", got)
	}

	snapshot := sqlServerPosition([]byte("00000027:00000758:0005"), nil, 0)
	if first := (sqlServerChange{0x27, 0x758, 5, 1, 0, 0, 0}).position(); snapshot == 0 || snapshot >= first {
		t.Errorf("a snapshot's row is at %d, and a change of the same commit at %d", snapshot, first)
	}

	for _, text := range []string{"", "null", "0000002g:00000758:0005", "00000027:00000758", "1:2:3:4"} {
		if got := sqlServerPosition([]byte(text), []byte(text), 1); got != 0 {
			t.Errorf("%q gave %d", text, got)
		}
	}
}

func TestSQLServerPositionsNeverReverseChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))

	// Small numbers all fit, so their changes must each have a position of their own.
	for _, widths := range [][3]int{{2, 2, 2}, {6, 7, 4}, {20, 24, 11}, {32, 32, 16}} {
		lsn := func() (address []uint64) {
			for _, width := range widths {
				address = append(address, random.Uint64N(1<<random.IntN(width+1)))
			}

			address[0] = max(address[0], 1)

			return address
		}

		var changes []sqlServerChange
		for range 20_000 {
			commit, change := lsn(), lsn()
			if slices.Compare(change, commit) > 0 {
				commit, change = change, commit
			}

			changes = append(changes, sqlServerChange(slices.Concat(commit, change, []uint64{1 + random.Uint64N(2)})))
		}

		slices.SortFunc(changes, func(a, b sqlServerChange) int { return slices.Compare(a[:], b[:]) })

		changes = slices.Compact(changes)

		for i := 1; i < len(changes); i++ {
			a, b := changes[i-1].position(), changes[i].position()
			if a > b || a == b && widths[0] == 2 || a == b && widths[0] == 6 && changes[i-1][6] == changes[i][6] || b >= 1<<63 {
				t.Fatalf("%x is at %d, and %x at %d", changes[i-1], a, changes[i], b)
			}
		}
	}
}
