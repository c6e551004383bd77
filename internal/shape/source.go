package shape

import (
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/shape/value"
	"github.com/sinkd/sinkd/pkg/batch"
)

// maxSources bounds what a shaper remembers of a stream of ever-new schemas.
const maxSources = 256

// source is what a shaper prepares, once, for a shape of the pipeline's format.
type source struct {
	shape    format.Shape
	name     []byte
	recorder *value.Recorder
	// checker reads to its end a document that gives no row. It is nil if the recorder does.
	checker format.Walker
	// outlines has what each route makes of the shape, by the route's number.
	outlines []*outline
}

// sourceOf also makes the source that of the document at hand.
func (s *Shaper) sourceOf(shape format.Shape) *source {
	if s.from == nil || !format.IsSame(s.from.shape, shape) {
		s.switchSource(shape)
	}

	return s.from
}

func (s *Shaper) switchSource(shape format.Shape) {
	if s.sources[shape] == nil {
		if len(s.sources) == maxSources {
			clear(s.sources)
		}

		s.sources[shape] = s.newSource(shape)
	}

	s.from = s.sources[shape]
	s.scope.Schema = s.from.name
}

// outlineOf returns what a route makes of the document at hand.
func (s *Shaper) outlineOf(by *route) *outline {
	outlines := s.from.outlines
	if outlines[by.number] == nil {
		outlines[by.number] = s.newOutline(s.from.shape, by)
	}

	return outlines[by.number]
}

func (s *Shaper) newSource(shape format.Shape) *source {
	p := s.program
	added := &source{shape: shape, recorder: s.scope.NewRecorder(p.survey.watch(shape)), outlines: make([]*outline, len(p.routes)+1)}

	if !p.needsWholeTree {
		added.recorder.Select(p.members)
		added.checker = shape.NewWalker()
	}

	if name := format.NameOf(shape); name != "" {
		added.name = []byte(name)
	}

	return added
}

// check keeps a malformed document from being filtered out on the word of its first fields.
func (s *source) check(document *value.Document, body []byte) error {
	if s.checker == nil {
		return nil
	}

	return document.WalkAgain(s.checker, body, batch.Discard)
}
