package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

// saveProfile takes a CPU profile of a sinkd that is about to start. A run that ends too soon leaves none.
func saveProfile(port int, path string) {
	time.Sleep(400 * time.Millisecond)

	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/debug/pprof/profile?seconds=2", port))
	if err != nil {
		return
	}
	defer response.Body.Close()

	if profile, err := io.ReadAll(response.Body); err == nil {
		if err := os.WriteFile(path, profile, 0o600); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}
