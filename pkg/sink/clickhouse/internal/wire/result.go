package wire

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"
)

// readBlock reads a Native block of the given number of columns. With no rows
// it is a header, whose columns may have any type.
func readBlock(in *proto.Reader, columns int, r Request) error {
	count, err := in.Int()
	if err != nil {
		return err
	}

	var rows [][]string
	for column := range columns {
		name, err := in.Str()
		if err != nil {
			return err
		}

		typ, err := in.Str()
		switch {
		case err != nil:
			return err
		case count == 0 && r.Header != nil:
			if err := r.Header(name, typ); err != nil {
				return err
			}
		case count > 0 && typ != "String" && typ != "UInt8":
			return fmt.Errorf("the result's column %s is a %s, not a String", name, typ)
		}

		for i := range count {
			if column == 0 {
				rows = append(rows, make([]string, columns))
			}

			if rows[i][column], err = readText(in, typ); err != nil {
				return err
			}
		}
	}

	if r.Row != nil {
		for _, row := range rows {
			r.Row(row)
		}
	}

	return nil
}

// readText also reads a UInt8, which is what EXISTS and CHECK GRANT answer with, and which they cannot be asked to cast.
func readText(in *proto.Reader, typ string) (string, error) {
	if typ == "String" {
		return in.Str()
	}

	number, err := in.UInt8()

	return strconv.Itoa(int(number)), err
}

// newServerError gives a message the same one-line form on both protocols.
func newServerError(code int, message string) *ServerError {
	inView := strings.Contains(message, "while pushing to view")

	if _, rest, ok := strings.Cut(message, "DB::Exception: "); ok {
		message = rest
	}

	message, _, _ = strings.Cut(message, "Stack trace:")
	if i := strings.LastIndex(message, " (version "); i >= 0 {
		message = message[:i]
	}

	message = strings.Join(strings.Fields(message), " ")
	if half := 400; len(message) > 2*half {
		// The cause comes first, and where it happened comes last.
		message = message[:half] + " ... " + message[len(message)-half:]
	}

	return &ServerError{Code: code, Message: strings.ToValidUTF8(message, "?"), InView: inView}
}
