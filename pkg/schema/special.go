package schema

import (
	"errors"
	"strings"
)

// specialTypes returns the types without arguments that are another type under a name of their own, or that mix several.
func specialTypes() map[string]Type {
	types := map[string]Type{}
	define := func(name string, t Type) Type {
		t.Spelling = name
		types[name] = t

		return t
	}

	coordinate := Type{Kind: Float, Size: 8}
	point := define("Point", Type{Kind: Tuple, Fields: []Field{
		{Name: "x", Type: coordinate, Aliases: []string{"lon", "lng", "longitude"}},
		{Name: "y", Type: coordinate, Aliases: []string{"lat", "latitude"}},
	}})

	ring, line := define("Ring", ArrayOf(point)), define("LineString", ArrayOf(point))
	lines, polygon := define("MultiLineString", ArrayOf(line)), define("Polygon", ArrayOf(ring))
	polygons := define("MultiPolygon", ArrayOf(polygon))
	define("Geometry", Type{Kind: Variant, Fields: []Field{
		{Type: line}, {Type: lines}, {Type: polygons}, {Type: point}, {Type: polygon}, {Type: ring},
	}})

	define("BFloat16", Type{Kind: Float, Size: 2})
	define("Dynamic", Type{Kind: Dynamic})
	define("Time", Type{Kind: Clock, Size: 4})
	define("Time64", Type{Kind: Clock, Size: 8, Scale: 3})

	for unit := range strings.FieldsSeq("Nanosecond Microsecond Millisecond Second Minute Hour Day Week Month Quarter Year") {
		define("Interval"+unit, Type{Kind: Int, Size: 8})
	}

	return types
}

// parseVariant keeps the alternatives in the order given, which in a table's description is that of their numbers.
func parseVariant(text string, args []string) (Type, error) {
	fields, err := parseFields(args)
	if err == nil && (len(fields) == 0 || len(fields) > 255) {
		err = errors.New("a Variant takes from 1 to 255 types")
	}

	return Type{Kind: Variant, Fields: fields, Spelling: text}, err
}

func parseClock(text string, args []string) (Type, error) {
	scale, err := parseBounded(strings.Join(args, ","), "precision", 0, 9)
	return Type{Kind: Clock, Size: 8, Scale: scale, Spelling: text}, err
}
