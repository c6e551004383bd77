package decode

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/csv"
	"github.com/sinkd/sinkd/internal/shape"
)

// A CSV record that lacks its header can look like one that has it. Only the names that are known already tell them apart.

var errStrangeHeader = errors.New("the record's first line names none of the table's columns, so it may be a row and no header; " +
	"set csv.columns, or if it is a header, list one of its names in schema.columns")

// namedFields returns those that a pipeline's settings name.
func namedFields(cfg config.Pipeline) ([]string, error) {
	program, err := shape.Compile(cfg, nil)
	if err != nil {
		return nil, err
	}

	names := slices.Clone(program.Members())

	add := func(s config.Schema) {
		names = slices.Concat(names, s.Exclude, s.Required, slices.Collect(maps.Keys(s.Columns)), slices.Collect(maps.Values(s.Fields)))
	}

	add(cfg.Schema)

	for _, route := range cfg.Routes {
		add(cfg.Along(route).Schema)
	}

	slices.Sort(names)

	return slices.Compact(names), nil
}

// hasStrangeHeader reports whether a shape's names come from a line that neither the settings nor the table show to be a header.
func (d *decoder) hasStrangeHeader(rows format.Shape) bool {
	names, inDoubt := csv.HeaderOf(shape.SourceOf(rows))
	return inDoubt && d.target.HasOnlyOtherColumns(names)
}

// isStrangeBeside is hasStrangeHeader for the table that rows of the first shape are about to create.
func isStrangeBeside(first, rows format.Shape) bool {
	known, _ := csv.HeaderOf(shape.SourceOf(first))
	names, inDoubt := csv.HeaderOf(shape.SourceOf(rows))

	isKnown := func(name string) bool {
		return slices.ContainsFunc(known, func(other string) bool { return strings.EqualFold(name, other) })
	}

	return inDoubt && !slices.ContainsFunc(names, isKnown)
}
