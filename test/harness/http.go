package harness

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

// httpClient keeps no connection, so that a restart breaks none and no goroutine lingers.
var httpClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: Patience}

func httpDo(method, target, contentType, body string) (string, error) {
	request, err := http.NewRequest(method, target, strings.NewReader(body))
	if err != nil {
		return "", err
	}

	request.Header.Set("Content-Type", contentType)

	return send(request)
}

// send returns the reply's body, and an error unless the status is a success.
func send(request *http.Request) (string, error) {
	response, err := httpClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()

	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s", response.Status, text)
	}

	return string(text), err
}
