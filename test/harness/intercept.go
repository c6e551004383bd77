package harness

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
)

// Interceptor decides what becomes of one request to ClickHouse, whose body holds the statement and any data.
// Calling run passes the request on to the server. The client then gets the server's reply, unless the
// interceptor returns one of ClickHouse's error codes. It may be called for several requests at once.
type Interceptor func(body string, run func()) (errorCode int)

// Intercept returns an HTTP DSN of the database whose every statement goes through intercept.
func (d *Database) Intercept(intercept Interceptor) string {
	server := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: d.Server.HTTPAddr})
	server.Transport = httpClient.Transport
	server.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return // the client gave up in mid-request
		}

		// A statement that has arrived runs to its end, whatever becomes of its sender.
		request = request.Clone(context.WithoutCancel(request.Context()))
		request.Body = io.NopCloser(bytes.NewReader(body))
		reply := httptest.NewRecorder()

		code := intercept(string(body), func() { server.ServeHTTP(reply, request) })
		if code != 0 {
			w.Header().Set("X-ClickHouse-Exception-Code", fmt.Sprint(code))
			http.Error(w, fmt.Sprintf("Code: %d. DB::Exception: A test injected this error.", code), http.StatusInternalServerError)

			return
		}

		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	}))

	d.t.Cleanup(proxy.Close)

	return strings.Replace(d.Server.HTTPDSN(d.Name), d.Server.HTTPAddr, proxy.Listener.Addr().String(), 1)
}
