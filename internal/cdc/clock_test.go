package cdc

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestVersionsAreAsReleased(t *testing.T) {
	text, err := os.ReadFile("testdata/versions.txt")
	if err != nil {
		t.Fatal(err)
	}

	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "#") {
			continue
		}

		var previous, want uint64
		var timestamp, now int64
		if _, err := fmt.Sscan(line, &previous, &timestamp, &now, &want); err != nil {
			t.Fatal(err)
		}

		if got := NextVersion(previous, timestamp, now); got != want {
			t.Errorf("got %d for %s", got, line)
		}
	}
}
