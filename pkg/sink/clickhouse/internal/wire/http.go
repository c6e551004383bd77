package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"
)

// httpIdleLife is below the shortest keep_alive_timeout that servers have had
// by default, so that no insert goes into a connection that is being closed.
const httpIdleLife = 2500 * time.Millisecond

func newTransport(c *config) *http.Transport {
	proxy := http.ProxyFromEnvironment
	if c.HTTPProxyURL != nil {
		proxy = http.ProxyURL(c.HTTPProxyURL)
	}

	dialer := net.Dialer{Timeout: c.DialTimeout}

	return &http.Transport{
		Proxy: proxy, TLSClientConfig: c.TLS, TLSHandshakeTimeout: c.DialTimeout, DisableCompression: true,
		MaxIdleConns: c.MaxIdleConns, MaxIdleConnsPerHost: c.MaxIdleConns, IdleConnTimeout: httpIdleLife,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}

			return &patientConn{Conn: conn, patience: c.ReadTimeout}, nil
		},
	}
}

type httpLink struct {
	config     *config
	transport  *http.Transport
	url        url.URL
	compressor compressor
	in         *proto.Reader
	// body is what in reads, so that its buffers serve one response after another.
	body struct{ io.Reader }
}

func newHTTPLink(c *config, transport *http.Transport, address string) *httpLink {
	l := &httpLink{config: c, transport: transport, compressor: c.compressor(address)}
	l.url = url.URL{Scheme: "http", Host: address, Path: cmp.Or(c.HttpUrlPath, "/")}
	if c.TLS != nil {
		l.url.Scheme = "https"
	}

	l.in = proto.NewReader(&l.body)

	return l
}

func (l *httpLink) close() {}

func (l *httpLink) run(ctx context.Context, r Request) error {
	params := url.Values{"default_format": {"Native"}, "wait_end_of_query": {"1"}}
	for name, value := range r.Settings {
		params.Set(name, value)
	}

	if r.Block == nil {
		return l.post(ctx, params, "text/plain", strings.NewReader(r.SQL), r)
	}

	body, out := io.Pipe()
	contentType, write := "application/octet-stream", func() error { return l.writeInsert(out, r) }
	if r.Structure != "" {
		form := multipart.NewWriter(out)
		contentType, write = form.FormDataContentType(), func() error { return writeForm(form, r) }
	} else if l.compressor != nil {
		params.Set("decompress", "1")
	}

	written := make(chan error, 1)
	go func() {
		err := write()
		out.CloseWithError(err)
		written <- err
	}()

	err := l.post(ctx, params, contentType, body, r)
	_ = body.Close()

	if writeErr := <-written; writeErr != nil && (err == nil || !errors.Is(writeErr, io.ErrClosedPipe)) {
		return writeErr
	}

	return err
}

// writeInsert puts the statement in the body, where no proxy limits its length.
func (l *httpLink) writeInsert(out io.Writer, r Request) error {
	return WriteBlock(out, l.compressor, func(w *Writer) {
		w.Raw([]byte(r.SQL + "\n"))
		r.Block(w)
	}, r.Fence)
}

func writeForm(form *multipart.Writer, r Request) error {
	for _, field := range [][2]string{{"query", r.SQL}, {External + "_format", "Native"}, {External + "_structure", r.Structure}} {
		if err := form.WriteField(field[0], field[1]); err != nil {
			return err
		}
	}

	part, err := form.CreateFormFile(External, External)
	if err == nil {
		err = WriteBlock(part, nil, r.Block, nil)
	}

	if err != nil {
		return err
	}

	return form.Close()
}

func (l *httpLink) post(ctx context.Context, params url.Values, contentType string, body io.Reader, r Request) error {
	password, err := l.config.currentPassword()
	if err != nil {
		return err
	}

	target := l.url
	target.RawQuery = params.Encode()

	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), body)
	if err != nil {
		return errors.New("the DSN does not make a URL") // the error would quote its parameters
	}

	request.SetBasicAuth(l.config.Auth.Username, password)
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("User-Agent", clientName)

	response, err := l.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	if err := failure(response); err != nil {
		return err
	}

	l.body.Reader = response.Body

	for {
		columns, err := l.in.Int()
		if errors.Is(err, io.EOF) {
			return nil
		}

		if err == nil {
			err = readBlock(l.in, columns, Request{Row: r.Row})
		}

		if err != nil {
			return fmt.Errorf("read the reply: %w", err)
		}
	}
}

// codeAuthenticationFailed is what a proxy's refusal of the login is reported as.
const codeAuthenticationFailed = 516

// ErrBodyTooLarge says that a proxy has refused a request for its size.
var ErrBodyTooLarge = errors.New("HTTP status 413: the request is too large")

// failure quotes no body but ClickHouse's own: a proxy's page could echo the request's credentials.
func failure(response *http.Response) error {
	if code, err := strconv.Atoi(response.Header.Get("X-ClickHouse-Exception-Code")); err == nil && code != 0 {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20)) // the code says enough without it
		return newServerError(code, string(text))
	}

	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusRequestEntityTooLarge:
		return ErrBodyTooLarge
	case http.StatusUnauthorized, http.StatusForbidden:
		return &ServerError{Code: codeAuthenticationFailed, Message: "HTTP status " + response.Status}
	default:
		return fmt.Errorf("HTTP status %s", response.Status)
	}
}
