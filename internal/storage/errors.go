package storage

import (
	"errors"
	"strings"
)

var (
	// ErrNotFound marks a missing file.
	ErrNotFound = errors.New("not found")
	// ErrDenied marks a refusal that only an operator can lift: rights, credentials, a missing bucket.
	ErrDenied = errors.New("denied")
	// ErrBadName marks a name that the store can never hold.
	ErrBadName = errors.New("bad file name")
	// ErrBadURL marks a storage URL or configuration that cannot be used.
	ErrBadURL = errors.New("bad storage URL")
	// ErrFinished is returned by a Writer after Commit or Abort.
	ErrFinished = errors.New("the file was already committed or aborted")
)

// IsNotFound reports whether err says that a file is missing.
func IsNotFound(err error) bool { return errors.Is(err, ErrNotFound) }

// IsDenied reports whether err needs an operator before a retry can succeed.
func IsDenied(err error) bool { return errors.Is(err, ErrDenied) }

// An Error is a failed operation. Drivers keep secrets out of every field.
type Error struct {
	Op     Op
	URL    string // of the file
	Class  error  // ErrNotFound, ErrDenied, ErrBadName, or nil for a failure that may pass
	Cause  error
	Remedy string
}

func (e *Error) Error() string {
	text := e.Op.String() + " " + e.URL + ": " + e.Cause.Error()
	if e.Remedy != "" {
		text = strings.TrimSuffix(text, ".") + "; " + e.Remedy
	}

	return text
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

// Is matches the error's class.
func (e *Error) Is(target error) bool { return e.Class != nil && errors.Is(e.Class, target) }

// FileURL returns where a file of s is, for messages and listings.
func FileURL(s Store, name string) string {
	if name == "" {
		return s.URL()
	}

	return strings.TrimSuffix(s.URL(), "/") + "/" + name
}
