//go:build !unix

package storage

import "io/fs"

// ownerNames reports no owners, as only Unix puts them in a file's information.
type ownerNames struct{}

func (*ownerNames) of(fs.FileInfo) (owner, group string) { return "", "" }
