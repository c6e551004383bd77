package main

import (
	"fmt"
	"io"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/display"
)

// verifyProgress keeps one line of a terminal up to date. Anywhere else it logs a line now and then.
type verifyProgress struct {
	terminal io.Writer
	log      *zap.Logger
	shown    time.Time
}

func newVerifyProgress(w io.Writer, log *zap.Logger) *verifyProgress {
	if display.IsTerminal(w) {
		return &verifyProgress{terminal: w}
	}

	return &verifyProgress{log: log, shown: time.Now()}
}

func (p *verifyProgress) show(table, step string, done, total int64) {
	every := 100 * time.Millisecond
	if p.terminal == nil {
		every = 10 * time.Second
	}

	if time.Since(p.shown) < every {
		return
	}

	p.shown = time.Now()

	line := fmt.Sprintf("%s: %d", step, done)
	if total > 0 {
		line += fmt.Sprintf(" of %d (%d%%)", total, 100*done/total)
	}

	if p.terminal == nil {
		p.log.Info("verifying", zap.String("table", table), zap.String("progress", line))
	} else {
		fmt.Fprint(p.terminal, display.ClearLine, display.Text(table+": "+line))
	}
}

func (p *verifyProgress) clear() {
	if p.terminal != nil && !p.shown.IsZero() {
		fmt.Fprint(p.terminal, display.ClearLine)
		p.shown = time.Time{}
	}
}
