// Command chdbhost runs clickhouse-local out of libchdb.
//
//	chdbhost [--relay FROM TO] LIBRARY [clickhouse-local arguments]
package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"

	"github.com/ebitengine/purego"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "chdbhost:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) > 2 && args[0] == "--relay" {
		listener, err := net.Listen("tcp", args[1])
		if err != nil {
			return err
		}

		go relay(listener, args[2])
		args = args[3:]
	}

	if len(args) == 0 {
		return errors.New("usage: chdbhost [--relay FROM TO] LIBRARY [clickhouse-local arguments]")
	}

	library, err := purego.Dlopen(args[0], purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return err
	}

	var (
		query       func(argc int32, argv **byte) uintptr
		resultError func(result uintptr) string
	)

	purego.RegisterLibFunc(&query, library, "chdb_query_cmdline")
	purego.RegisterLibFunc(&resultError, library, "chdb_result_error")

	words := append([]string{"clickhouse"}, args[1:]...)
	argv := make([]*byte, len(words)+1)
	for i, word := range words {
		argv[i] = &append([]byte(word), 0)[0]
	}

	result := query(int32(len(words)), &argv[0])
	runtime.KeepAlive(argv)

	if message := resultError(result); message != "" {
		return errors.New(message)
	}

	return nil
}

// relay ends every connection to the engine politely. Unlike a real server, the
// engine aborts when a native connection is reset, as that of a killed client often is.
func relay(listener net.Listener, engine string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}

		go func() {
			defer client.Close()

			conn, err := net.Dial("tcp", engine)
			server, ok := conn.(*net.TCPConn)
			if err != nil || !ok {
				return
			}

			defer server.Close()

			go func() {
				_, _ = io.Copy(server, client)
				_ = server.CloseWrite()
			}()

			_, _ = io.Copy(client, server)
			_, _ = io.Copy(io.Discard, server)
		}()
	}
}
