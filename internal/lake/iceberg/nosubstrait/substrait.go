// Package substrait stands in for the module of Substrait's function definitions, and has none.
//
// iceberg-go parses them all as a program starts, which takes a fifth of a second and 30 MB whatever the sink.
// It needs them only to filter rows through Arrow, which sinkd never asks of it.
package substrait

import "embed"

//go:embed extensions
var definitions embed.FS

// GetSubstraitExtensionsFS is all that substrait-go uses of the module.
func GetSubstraitExtensionsFS() embed.FS { return definitions }
