package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// errNotRegistered is the registry's own word that it lacks a subject, version or id. A proxy's 404 is not.
var errNotRegistered = errors.New("not registered")

// maxRetryAfter keeps one wrong header from silencing the client for good.
const maxRetryAfter = 5 * time.Minute

// refusalError is an answer other than 200. It keeps nothing of the body, in which a proxy may echo the request's credentials.
type refusalError struct {
	path   string
	status int
	// byConfluent and byApicurio are set on a 404 that is in the words of that API.
	byConfluent, byApicurio bool
	// retryAt is when Retry-After allows the next request, or zero.
	retryAt time.Time
}

func newRefusal(path string, response *http.Response, body []byte) *refusalError {
	var answer struct {
		Code int    `json:"error_code"`
		Name string `json:"name"`
	}

	_ = json.Unmarshal(body, &answer) // what is not JSON has neither

	e := &refusalError{path: path, status: response.StatusCode}
	if e.status == http.StatusNotFound {
		// A wrong path is Apicurio's plain NotFoundException.
		missing, notFound := strings.CutSuffix(answer.Name, "NotFoundException")
		e.byApicurio = notFound && missing != ""
		e.byConfluent = answer.Code >= 40401 && answer.Code <= 40403
	}

	if wait := retryAfter(response.Header.Get("Retry-After")); wait > 0 && e.isTemporary() {
		e.retryAt = time.Now().Add(min(wait, maxRetryAfter))
	}

	return e
}

// retryAfter reads a number of seconds or a date.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseInt(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}

	if at, err := http.ParseTime(header); err == nil {
		return time.Until(at)
	}

	return 0
}

func (e *refusalError) isDenial() bool {
	return e.status == http.StatusUnauthorized || e.status == http.StatusForbidden
}

func (e *refusalError) isTemporary() bool {
	return e.status >= 500 || e.status == http.StatusTooManyRequests || e.status == http.StatusRequestTimeout
}

func (e *refusalError) Is(target error) bool {
	return target == errNotRegistered && (e.byConfluent || e.byApicurio)
}

func (e *refusalError) Error() string {
	got := fmt.Sprintf("GET %s got %d %s", e.path, e.status, http.StatusText(e.status))

	switch {
	case e.status == http.StatusUnauthorized:
		return got + "; check schema_registry's username and password, or its token"
	case e.status == http.StatusForbidden:
		return got + "; allow these credentials to read the schema's subject"
	case !e.retryAt.IsZero():
		return got + "; it asks for no request before " + e.retryAt.UTC().Format(time.RFC3339) + ", and sinkd waits until then"
	case e.isTemporary():
		return got + "; see the registry's log if this lasts"
	case strings.Contains(e.path, "/schemas/guids/"):
		return got + "; " + checkURL + ", and that it serves GUIDs, as Confluent's does from version 8"
	default:
		return got + ", which is not a registry's answer; " + checkURL
	}
}

// refusalIn returns the answer behind an error, or nil if there was none.
func refusalIn(err error) *refusalError {
	refused, _ := errors.AsType[*refusalError](err)
	return refused
}

// isRefusal reports whether the server turned down the request itself, so that another way of asking may work.
func isRefusal(err error) bool {
	refused := refusalIn(err)
	return refused != nil && !refused.isTemporary() && !refused.byApicurio
}
