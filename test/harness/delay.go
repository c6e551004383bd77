package harness

import (
	"bytes"
	"io"
	"time"
)

// delayLine passes each write on a fixed time later. As on a long link, many writes are on their way at once.
type delayLine struct {
	delay  time.Duration
	chunks chan delayedChunk
	done   chan struct{}
}

type delayedChunk struct {
	data []byte
	due  time.Time
}

const maxChunksInFlight = 1024

func newDelayLine(to io.Writer, delay time.Duration) *delayLine {
	line := &delayLine{delay: delay, chunks: make(chan delayedChunk, maxChunksInFlight), done: make(chan struct{})}

	go func() {
		defer close(line.done)

		for chunk := range line.chunks {
			time.Sleep(time.Until(chunk.due))
			_, _ = to.Write(chunk.data) // whoever reads a broken connection ends its link
		}
	}()

	return line
}

func (l *delayLine) Write(data []byte) (int, error) {
	l.chunks <- delayedChunk{bytes.Clone(data), time.Now().Add(l.delay)}
	return len(data), nil
}

// Close returns once all that was written has been passed on.
func (l *delayLine) Close() {
	close(l.chunks)
	<-l.done
}
