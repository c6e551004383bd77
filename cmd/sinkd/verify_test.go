package main

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestVerifyShowsProgressWithAndWithoutATerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		var screen strings.Builder

		piped, watched := newVerifyProgress(io.Discard, zap.New(core)), &verifyProgress{terminal: &screen}
		for done := range int64(15) {
			piped.show("t", "reading records", done, 20)
			watched.show("t", "reading records", done, 20)
			time.Sleep(time.Second)
		}

		if lines := logs.All(); len(lines) != 1 || lines[0].ContextMap()["progress"] != "reading records: 10 of 20 (50%)" {
			t.Errorf("logged %v", lines)
		}

		watched.clear()

		if !strings.HasSuffix(screen.String(), "t: reading records: 14 of 20 (70%)\r\x1b[K") {
			t.Errorf("showed %q", screen.String())
		}
	})
}
