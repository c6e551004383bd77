package consumer

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

// franz-go reads each answer into new memory, and collecting those of fetches would take a tenth of sinkd's CPU.
// So a connection reads them into reused buffers, and gives franz-go only a ticket, with which the response claims its buffer.

// answerShelf has the answers that have been read, but not yet claimed. It is safe for concurrent use.
type answerShelf struct {
	mu         sync.Mutex
	answers    map[uint64]*records.Buffer
	lastTicket uint64
}

func (s *answerShelf) put(answer *records.Buffer) (ticket uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()

	s.lastTicket++
	s.answers[s.lastTicket] = answer

	return s.lastTicket
}

func (s *answerShelf) claim(ticket uint64) *records.Buffer {
	s.mu.Lock()
	defer s.mu.Unlock()

	answer := s.answers[ticket]
	delete(s.answers, ticket)

	return answer
}

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// options make a client connect as another does, and shelve the answers to its fetches.
func (s *answerShelf) options(like *kgo.Client) []kgo.Opt {
	dial, _ := like.OptValue(kgo.Dialer).(dialer)
	maxBytes, _ := like.OptValue(kgo.BrokerMaxReadBytes).(int32)

	// The other's dialer has the TLS in it.
	return []kgo.Opt{kgo.DialTLSConfig(nil), kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}

		return &shelvingConn{Conn: conn, shelf: s, maxBytes: int(maxBytes)}, nil
	})}
}

// Requests and answers start with their size. A request goes on with its key, and an answer with the id of its request.
const sizeBytes, keyBytes, idBytes, ticketBytes = 4, 2, 4, 8

// shelvingConn relies on franz-go to write each request whole, and to await no other kind of answer beside those to fetches.
type shelvingConn struct {
	net.Conn
	shelf    *answerShelf
	maxBytes int
	// awaited counts the fetches whose answers have yet to be read.
	awaited atomic.Int32
	// unread is the rest of what stands in for the last answer.
	unread []byte
}

func (c *shelvingConn) Write(request []byte) (int, error) {
	if len(request) >= sizeBytes+keyBytes && kmsg.Key(binary.BigEndian.Uint16(request[sizeBytes:])) == kmsg.Fetch {
		c.awaited.Add(1)
	}

	return c.Conn.Write(request)
}

func (c *shelvingConn) Read(into []byte) (n int, err error) {
	if len(c.unread) == 0 {
		if c.awaited.Load() == 0 {
			return c.Conn.Read(into)
		}

		c.awaited.Add(-1)

		if c.unread, err = c.shelveAnswer(); err != nil {
			return 0, err
		}
	}

	n = copy(into, c.unread)
	c.unread = c.unread[n:]

	return n, nil
}

// shelveAnswer returns the answer that stands in for it.
func (c *shelvingConn) shelveAnswer() ([]byte, error) {
	head := make([]byte, sizeBytes)
	if _, err := io.ReadFull(c.Conn, head); err != nil {
		return nil, err
	}

	// franz-go explains a size that cannot be right.
	size := int(int32(binary.BigEndian.Uint32(head)))
	if size < idBytes || size > c.maxBytes {
		return head, nil
	}

	answer := records.NewBuffer(size)
	if _, err := io.ReadFull(c.Conn, answer.Bytes); err != nil {
		return nil, err
	}

	// Later versions have tags after the id. The zero says that there are none.
	standIn := binary.BigEndian.AppendUint32(nil, idBytes+1+ticketBytes)
	standIn = append(append(standIn, answer.Bytes[:idBytes]...), 0)

	return binary.BigEndian.AppendUint64(standIn, c.shelf.put(answer)), nil
}

// fetchResponse is read from a shelf, unless that is nil. Its records lie in buffer, which it then holds.
type fetchResponse struct {
	*kmsg.FetchResponse
	shelf  *answerShelf
	buffer *records.Buffer
}

var errNoTicket = errors.New("the answer was not read as one to a fetch")

func (r *fetchResponse) ReadFrom(answer []byte) error {
	if r.shelf == nil {
		return r.FetchResponse.ReadFrom(answer)
	}

	if len(answer) >= ticketBytes {
		r.buffer = r.shelf.claim(binary.BigEndian.Uint64(answer[len(answer)-ticketBytes:]))
	}

	if r.buffer == nil {
		return errNoTicket
	}

	body := kbin.Reader{Src: r.buffer.Bytes[idBytes:]}
	if r.IsFlexible() {
		kmsg.SkipTags(&body)
	}

	return r.FetchResponse.ReadFrom(body.Src)
}
