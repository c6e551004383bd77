// Package wait lets a call that is taking long tell its caller why, before it returns.
package wait

import "context"

type listenerKey struct{}

// WithListener returns a context whose calls give the causes of their long waits to listen, from any goroutine.
// It is given nil when a wait ends, which is before its call returns.
func WithListener(ctx context.Context, listen func(cause error)) context.Context {
	return context.WithValue(ctx, listenerKey{}, listen)
}

// Report gives a cause to the context's listener, if it has one.
func Report(ctx context.Context, cause error) {
	if listen, ok := ctx.Value(listenerKey{}).(func(error)); ok {
		listen(cause)
	}
}
