package format

// Named is a Shape whose schema has a name.
type Named interface {
	Shape
	// Name returns the full name, such as shop.public.orders.Envelope.
	Name() string
}

// NameOf returns the name of a shape's schema, or "" if it has none.
func NameOf(shape Shape) string {
	if named, ok := shape.(Named); ok {
		return named.Name()
	}

	return ""
}
