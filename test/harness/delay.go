package harness

import (
	"io"
	"time"
)

// delayLine passes each write on a fixed time later. As on a long link, many writes are on their way at once.
type delayLine struct {
	delay  time.Duration
	chunks chan delayedChunk
	// spare has buffers that have been passed on. Reusing them keeps the proxy from taking CPU that a real link would not.
	spare chan []byte
	done  chan struct{}
}

type delayedChunk struct {
	data []byte
	due  time.Time
}

const delayedChunkSize, maxChunksInFlight = 256 << 10, 1024

func newDelayLine(to io.Writer, delay time.Duration) *delayLine {
	line := &delayLine{
		delay: delay, done: make(chan struct{}),
		chunks: make(chan delayedChunk, maxChunksInFlight), spare: make(chan []byte, maxChunksInFlight),
	}

	go func() {
		defer close(line.done)

		for chunk := range line.chunks {
			time.Sleep(time.Until(chunk.due))
			_, _ = to.Write(chunk.data) // whoever reads a broken connection ends its link

			select {
			case line.spare <- chunk.data[:0]:
			default:
			}
		}
	}()

	return line
}

func (l *delayLine) Write(data []byte) (int, error) {
	var buffer []byte
	select {
	case buffer = <-l.spare:
	default:
	}

	l.chunks <- delayedChunk{append(buffer, data...), time.Now().Add(l.delay)}

	return len(data), nil
}

// Close returns once all that was written has been passed on.
func (l *delayLine) Close() {
	close(l.chunks)
	<-l.done
}
