package feature

import "context"

// Rehearser is a table whose server can judge DDL without keeping anything of it.
type Rehearser interface {
	// Rehearse says whether the server would take the statements that a plan needs.
	Rehearse(ctx context.Context, plan Plan) ([]Finding, error)
}
