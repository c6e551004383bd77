package clickhouse

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

const (
	codeNotImplemented     = 48
	codeUnknownDatabase    = 81
	codeUnknownSetting     = 115
	codeTimeout            = 159
	codeMemoryLimit        = 241
	codeReplicaReadOnly    = 242
	codeUnfinished         = 341
	codeThrowIf            = 395
	codeBadTTL             = 450
	codeConstrainedSetting = 452
	codeAccessDenied       = 497
)

// passingCodes are faults that end without any change to the rows or the statement.
var passingCodes = []int{
	3, 32, 33, 95, 96, 101, 198, 209, 210, 279, 297, 364, 369, 519, 1000, // the network, other shards
	74, 75, 76, 94, 107, 243, 425, 499, 500, 1001, 1002, // disks and object stores
	codeTimeout, 160, 201, 202, 203, 236, 252, 373, 384, 394, 439, 473, 565, 574, 692, 735, 745, // limits, locks and cancellations
	173, codeMemoryLimit, // memory
	225, codeReplicaReadOnly, 244, 285, 286, 289, 319, codeUnfinished, 415, 517, 529, 571, 667, 722, 999, // replication
}

// valueCodes are raised by a function that is given a value it cannot take.
var valueCodes = []int{6, 25, 26, 27, 36, 38, 41, 53, 69, 70, 72, 117, 128, 131, 153, 190, 321, 349, 376, 377, 407, 441, 467, 675, 676, 691}

type blocker struct {
	codes          []int
	reason, remedy string
}

var blockers = []blocker{
	{[]int{192, 193, 194, 195, 516}, "authentication", "correct the user name and the password"},
	{[]int{291, codeAccessDenied}, "permission", "grant the user the right that it lacks"},
	{[]int{164, 774}, "read_only", "connect as a user with readonly = 0, to a table that can be written"},
	{[]int{codeUnknownSetting}, "configuration", "remove that parameter from the DSN, or that setting from the configuration"},
	{[]int{codeConstrainedSetting}, "permission", "lift that constraint from the user's settings profile"},
}

func hasCode(err error, codes ...int) bool {
	e, ok := errors.AsType[*wire.ServerError](err)
	return ok && slices.Contains(codes, e.Code)
}

// isRefusal reports whether the server rejected a statement for what it said or carried.
func isRefusal(err error) bool {
	e, ok := errors.AsType[*wire.ServerError](err)
	return ok && !slices.Contains(passingCodes, e.Code) && !reachedLaggingReplica(err) &&
		!slices.ContainsFunc(blockers, func(b blocker) bool { return slices.Contains(b.codes, e.Code) })
}

// isRefusedOrDenied is for a query that sinkd can do without: asking again would get the same answer.
func isRefusedOrDenied(err error) bool { return isRefusal(err) || hasCode(err, codeAccessDenied) }

func reachedLaggingReplica(err error) bool {
	e, ok := errors.AsType[*wire.ServerError](err)
	return ok && strings.Contains(e.Message, laggingMessage+":")
}

func fromView(err error) bool {
	e, ok := errors.AsType[*wire.ServerError](err)
	return ok && e.InView
}

func isBlocked(err error) bool {
	_, blocked := errors.AsType[*sink.BlockedError](err)
	return blocked
}

// classify turns an error into what the sink contract tells apart. What it leaves alone is an outage.
func classify(err error, user string) error {
	if isBlocked(err) {
		return err
	}

	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &sink.BlockedError{Reason: "tls", Err: err, Remedy: "name the server's authority in tls.ca_file, or its name in tls.server_name"}
	}

	if errors.Is(err, wire.ErrBodyTooLarge) {
		return &sink.BlockedError{
			Reason: "too_large", Err: err,
			Remedy: "raise the limit of the proxy before ClickHouse, or connect past it; a lower batch.max_bytes keeps later units under it",
		}
	}

	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return fmt.Errorf("%w; check that ClickHouse is up, and the host and port in the DSN", err)
	}

	e, ok := errors.AsType[*wire.ServerError](err)
	if !ok {
		return err
	}

	if e.Code == codeMemoryLimit {
		return fmt.Errorf("%w: %w", sink.ErrTooLarge, err)
	}

	for _, b := range blockers {
		if !slices.Contains(b.codes, e.Code) {
			continue
		}

		if b.reason == "authentication" {
			// The server's own text runs to a page of advice.
			err = fmt.Errorf("ClickHouse refused the login of user %s (error %d)", user, e.Code)
		}

		return &sink.BlockedError{Reason: b.reason, Err: err, Remedy: cmp.Or(grantFor(e.Message, user), b.remedy)}
	}

	return err
}

// grantObject is a database or a table in the server's message: a name, quoted or not, or a star.
const grantObject = "(?:`[^`]*`|[\\w*])+"

// missingGrant captures the privileges, without their columns, and what they are on.
var missingGrant = regexp.MustCompile(`necessary to have (?:the )?grant ([A-Z][A-Z ,]*?)(?:\(.*\))?(?: for at least one column)?` +
	` ON (` + grantObject + `(?:\.` + grantObject + `)?)`)

// grantFor names no columns, because the table may gain more.
func grantFor(message, user string) string {
	// Newer servers spell this one in a form of their own, and still take the old.
	if strings.Contains(message, " ON REMOTE") {
		return "run GRANT REMOTE ON *.* TO " + schema.QuoteName(user)
	}

	found := missingGrant.FindStringSubmatch(message)
	if found == nil {
		return ""
	}

	return fmt.Sprintf("run GRANT %s ON %s TO %s", found[1], found[2], schema.QuoteName(user))
}

// stale says that the table is not as its caller took it to be.
func stale(format string, args ...any) error {
	return fmt.Errorf("%w: %s", sink.ErrStale, fmt.Sprintf(format, args...))
}
