// Package wait lets a call pause, be woken, and tell its caller why it is taking long before it returns.
package wait

import (
	"context"
	"time"
)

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

// Sleep ends early, with the context's cause, if the context does.
func Sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Signal wakes a channel's receiver and never blocks. The channel needs a buffer of one, or a busy receiver would miss it.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
