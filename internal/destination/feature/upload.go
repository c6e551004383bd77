package feature

import "context"

// Uploader is a sink.Unit that can send its rows ahead, while it waits for the unit before it and for its own intent.
type Uploader interface {
	// Upload is called at most once, after the last Append and before Stage, and returns at once. Nothing is stored
	// unless Publish is called and its fence passes. If the upload is in vain, or ctx ends, Publish sends the rows itself.
	Upload(ctx context.Context)
}
