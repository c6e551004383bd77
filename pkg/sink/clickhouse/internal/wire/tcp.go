package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/ClickHouse/ch-go/proto"
)

// revision is the oldest protocol that has all we need. Later ones make the
// server gather and send profile events for every statement.
const revision = int(proto.FeatureSettingsSerializedAsStrings)

const clientName = "sinkd"

// patientConn fails a read or a write that makes no progress for a time.
type patientConn struct {
	net.Conn
	patience time.Duration
}

func (c *patientConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.patience))
	return c.Conn.Read(p)
}

// Write also extends the wait of a reader, since no reply is due while a request is going out.
func (c *patientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience))
	return c.Conn.Write(p)
}

type tcpLink struct {
	conn net.Conn
	in   *proto.Reader
	// blockInfo starts every block.
	blockInfo []byte

	// framing is that of the running statement, and one of the two below.
	framing
	usual, checksummed framing
}

// framing is how a statement's blocks travel. With no compressor they are bare, and have no frames.
type framing struct {
	compressor compressor
	// endOfData is the packet that follows the last block.
	endOfData []byte
}

func dialTCP(ctx context.Context, c *config, address string) (*tcpLink, error) {
	password, err := c.currentPassword()
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, c.DialTimeout)
	defer cancel()

	dial := new(net.Dialer).DialContext
	if c.TLS != nil {
		dial = (&tls.Dialer{Config: c.TLS}).DialContext
	}

	raw, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}

	conn := &patientConn{Conn: raw, patience: c.ReadTimeout}
	l := &tcpLink{conn: conn, in: proto.NewReader(conn)}
	stop := context.AfterFunc(ctx, l.close)

	err = l.greet(c.Auth.Username, password)
	if !stop() {
		err = fmt.Errorf("no greeting (%w); if this is ClickHouse's HTTP port, usually 8123, start the DSN with http://", ctx.Err())
	}

	if err != nil {
		l.close()
		return nil, err
	}

	return l, l.prepare(c.compressor(address))
}

// greet names no database, since the table's may not exist yet.
func (l *tcpLink) greet(user, password string) error {
	var out proto.Buffer
	proto.ClientHello{Name: clientName, Major: 1, ProtocolVersion: revision, User: user, Password: password}.Encode(&out)

	if _, err := l.conn.Write(out.Buf); err != nil {
		return err
	}

	code, err := l.in.UVarInt()
	switch {
	case err != nil:
		return err
	case code == uint64(proto.ServerCodeHello):
		return new(proto.ServerHello).DecodeAware(l.in, revision)
	case code == uint64(proto.ServerCodeException):
		return l.readException()
	default:
		return errors.New("this is not ClickHouse's native port; for its HTTP port start the DSN with http://")
	}
}

func (l *tcpLink) prepare(compressor compressor) (err error) {
	var info proto.Buffer
	proto.BlockInfo{BucketNum: -1}.Encode(&info)
	l.blockInfo = info.Buf

	l.usual, err = l.newFraming(compressor)
	l.checksummed = l.usual

	if err == nil && compressor == nil {
		l.checksummed, err = l.newFraming(libraryCompressor{compress.NewWriter(compress.LevelZero, compress.None)})
	}

	return err
}

func (l *tcpLink) newFraming(compressor compressor) (framing, error) {
	end := bytes.NewBuffer(dataPacket(""))
	err := WriteBlock(end, compressor, func(w *Writer) {
		w.Raw(l.blockInfo)
		w.Count(0)
		w.Count(0)
	}, nil)

	return framing{compressor: compressor, endOfData: end.Bytes()}, err
}

func dataPacket(table string) []byte {
	var out proto.Buffer
	proto.ClientCodeData.Encode(&out)
	out.PutString(table)

	return out.Buf
}

func (l *tcpLink) close() { _ = l.conn.Close() }

func (l *tcpLink) run(ctx context.Context, r Request) error {
	defer context.AfterFunc(ctx, l.close)()

	l.framing = l.usual
	if r.Checksummed {
		l.framing = l.checksummed
	}

	out := l.queryPacket(r)
	if r.Structure != "" {
		return l.stream(append(out, dataPacket(External)...), r)
	}

	if _, err := l.conn.Write(append(out, l.endOfData...)); err != nil {
		return err
	}

	if r.Block == nil {
		return l.readUntil(proto.ServerCodeEndOfStream, r)
	}

	if err := l.readUntil(proto.ServerCodeData, r); err != nil {
		return err
	}

	return l.stream(dataPacket(""), r)
}

func (l *tcpLink) queryPacket(r Request) []byte {
	query := proto.Query{Body: r.SQL, Stage: proto.StageComplete, Info: proto.ClientInfo{
		ProtocolVersion: revision, Major: 1, ClientName: clientName, Interface: proto.InterfaceTCP,
		Query: proto.ClientQueryInitial, InitialAddress: l.conn.LocalAddr().String(),
	}}

	if l.compressor != nil {
		query.Compression = proto.CompressionEnabled
	}

	for name, value := range r.Settings {
		query.Settings = append(query.Settings, proto.Setting{Key: name, Value: value, Important: true})
	}

	var out proto.Buffer
	query.EncodeAware(&out, revision)

	return out.Buf
}

// stream sends the block while it listens, because a server that refuses a block may stop reading it.
func (l *tcpLink) stream(opening []byte, r Request) error {
	reply := make(chan error, 1)
	go func() {
		err := l.readUntil(proto.ServerCodeEndOfStream, r)
		if err != nil {
			l.close()
		}

		reply <- err
	}()

	_, err := l.conn.Write(opening)
	if err == nil {
		err = WriteBlock(l.conn, l.compressor, func(w *Writer) {
			w.Raw(l.blockInfo)
			r.Block(w)
		}, r.Fence)
	}

	if err == nil {
		_, err = l.conn.Write(l.endOfData)
	}

	if err == nil {
		return <-reply
	}

	if _, broken := errors.AsType[*net.OpError](err); !broken {
		l.close()
		<-reply //nolint:errcheck // it only says that the connection is closed

		return err
	}

	// The server's reason may still be on its way.
	defer time.AfterFunc(time.Second, l.close).Stop()

	if exception, ok := errors.AsType[*ServerError](<-reply); ok {
		return exception
	}

	return err
}

func (l *tcpLink) readUntil(last proto.ServerCode, r Request) error {
	for {
		number, err := l.in.UVarInt()
		if err != nil {
			return err
		}

		code := proto.ServerCode(number)
		switch code {
		case proto.ServerCodeData:
			err = l.readData(r)
		case proto.ServerCodeTotals, proto.ServerCodeExtremes:
			err = l.readData(Request{})
		case proto.ServerCodeLog:
			err = l.skipLog()
		case proto.ServerCodeException:
			err = l.readException()
		case proto.ServerCodeProgress:
			err = new(proto.Progress).DecodeAware(l.in, revision)
		case proto.ServerCodeProfile:
			err = new(proto.Profile).DecodeAware(l.in, revision)
		case proto.ServerCodeTableColumns:
			err = new(proto.TableColumns).DecodeAware(l.in, revision)
		default:
			if code != last {
				err = fmt.Errorf("unexpected packet %s", code)
			}
		}

		if err != nil || code == last {
			return err
		}
	}
}

func (l *tcpLink) readData(r Request) error {
	if _, err := l.in.Str(); err != nil {
		return err
	}

	if l.compressor != nil {
		l.in.EnableCompression()
		defer l.in.DisableCompression()
	}

	if err := new(proto.BlockInfo).Decode(l.in); err != nil {
		return err
	}

	columns, err := l.in.Int()
	if err != nil {
		return err
	}

	return readBlock(l.in, columns, r)
}

// skipLog reads lines of the server's log, which come if the user's profile sets send_logs_level. They are never compressed.
func (l *tcpLink) skipLog() error {
	if _, err := l.in.Str(); err != nil {
		return err
	}

	return new(proto.Block).DecodeBlock(l.in, revision, new(proto.Logs).Result())
}

func (l *tcpLink) readException() error {
	var e proto.Exception
	if err := e.DecodeAware(l.in, revision); err != nil {
		return err
	}

	return newServerError(int(e.Code), e.Message)
}
