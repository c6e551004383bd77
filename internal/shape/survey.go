package shape

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/shape/expr"
	"github.com/sinkd/sinkd/internal/shape/value"
	"github.com/sinkd/sinkd/pkg/batch"
)

// maxSurveyed bounds the fields that a survey remembers beside those that the program names.
const maxSurveyed = 1 << 14

// Survey notes which fields a program's documents have, to find the names in the program that match none. It is safe for concurrent use.
type Survey struct {
	mentions []mention
	// parsed has the fields that any transform parses, and parsesWhole is set if any parses the whole record.
	parsed      map[string]*value.Path
	parsesWhole bool

	mu sync.Mutex
	// shaper has the trees of the document at hand.
	shaper *Shaper
	// seen has the path of each field, and true if a document has had it. A list's elements have the list's path.
	seen map[string]bool
}

// mention is a field that a key of the configuration names.
type mention struct {
	key, field string
	// isSet tells the field that set gives a value from those that are read.
	isSet bool
}

// StartSurvey has the program show every document to a survey, which reads it once more. Call it before the program is used.
func (p *Program) StartSurvey() *Survey {
	s := &Survey{parsed: map[string]*value.Path{}, shaper: newShaper(p), seen: map[string]bool{}}
	s.addTransform("transform", p.transform, nil)

	for i, r := range p.routes {
		key := fmt.Sprintf("routes[%d]", i)

		s.addExpression(key+".where", r.where, p.transform.set)
		s.addExpression(key+".table_from", r.tableFrom, p.transform.set)
		s.addTransform(key+".transform", r.transform, p.transform.set)
	}

	for _, m := range s.mentions {
		s.seen[m.field] = false
	}

	p.survey = s

	return s
}

func (s *Survey) addTransform(key string, t *transform, earlier []assignment) {
	s.parsesWhole = s.parsesWhole || t.parsesWhole

	for _, field := range t.parse {
		s.parsed[field.String()] = field
		s.addRead(key+".parse_json", field, earlier)
	}

	if t.explode != nil {
		s.addRead(key+".explode", t.explode, earlier)
	}

	s.addExpression(key+".where", t.where, earlier)

	for _, a := range t.set {
		at := key + ".set." + a.field.String()

		s.addExpression(at, a.to, earlier)
		s.mentions = append(s.mentions, mention{key: at, field: a.field.String(), isSet: true})
	}
}

func (s *Survey) addExpression(key string, e *expr.Expr, earlier []assignment) {
	if e == nil {
		return
	}

	for _, field := range e.Fields {
		s.addRead(key, field, earlier)
	}
}

// addRead leaves out a field that an earlier assignment may have made.
func (s *Survey) addRead(key string, field *value.Path, earlier []assignment) {
	m := mention{key: key, field: field.String()}
	makesIt := func(a assignment) bool {
		return isWithin(m.field, a.field.String()) || isWithin(a.field.String(), m.field)
	}

	if !slices.ContainsFunc(earlier, makesIt) && !slices.Contains(s.mentions, m) {
		s.mentions = append(s.mentions, m)
	}
}

// isWithin reports whether a path is another, or leads into it.
func isWithin(path, outer string) bool { return path == outer || strings.HasPrefix(path, outer+".") }

// surveyedWalker shows each document to a survey before it walks it.
type surveyedWalker struct {
	format.Walker
	survey *Survey
	// whole has a walker of its own, as the first may end early.
	whole *value.Recorder
}

// watch returns a walker for a shape, which is a plain one if the survey is nil.
func (s *Survey) watch(shape format.Shape) format.Walker {
	if s == nil || len(s.mentions) == 0 {
		return shape.NewWalker()
	}

	return &surveyedWalker{Walker: shape.NewWalker(), survey: s, whole: s.shaper.scope.NewRecorder(shape.NewWalker())}
}

func (w *surveyedWalker) Walk(body []byte, into batch.Appender) error {
	w.survey.noteDocument(w.whole, body)
	return w.Walker.Walk(body, into)
}

// noteDocument passes over what is malformed, which shaping itself reports.
func (s *Survey) noteDocument(recorder *value.Recorder, body []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()

	s.shaper.scope.Reset()

	document, err := recorder.Record(body)
	if err != nil {
		return
	}

	s.noteWithin("", document)

	if s.parsesWhole && s.shaper.parseWhole(&document) == nil {
		s.noteWithin("", document)
	}
}

// noteWithin takes the path of a value, with a dot after it unless it is empty.
func (s *Survey) noteWithin(prefix string, v value.Value) {
	for _, item := range v.Items() {
		if v.Kind == value.List {
			s.noteField(strings.TrimSuffix(prefix, "."), item)
		} else {
			s.noteField(prefix+item.Name.String(), item)
		}
	}
}

func (s *Survey) noteField(path string, v value.Value) {
	if _, isNamed := s.seen[path]; isNamed || len(s.seen) < maxSurveyed {
		s.seen[path] = true
	}

	if field := s.parsed[path]; field != nil && v.IsText() {
		v, _ = s.shaper.parse(field, v.Text())
	}

	s.noteWithin(path+".", v)
}

// Unmatched describes each field that the program reads and no document has had, and each that set misses only by its case.
// excluded are the paths that are not stored in any case. There is nothing to say before the first document.
func (s *Survey) Unmatched(excluded []string) (findings []string) {
	s.mu.Lock()
	defer s.mu.Unlock()

	had := slices.DeleteFunc(slices.Sorted(maps.Keys(s.seen)), func(path string) bool { return !s.seen[path] })
	if len(had) == 0 {
		return nil
	}

	for _, m := range s.mentions {
		escapes := func(path string) bool {
			isExcluded := slices.ContainsFunc(excluded, func(outer string) bool { return isWithin(path, outer) })
			return path != m.field && strings.EqualFold(path, m.field) && !isExcluded
		}

		if i := slices.IndexFunc(had, escapes); m.isSet && i >= 0 {
			findings = append(findings, fmt.Sprintf("%s does not replace the sampled field %s, as case counts; "+
				"set that too, or list it in schema.exclude", m.key, had[i]))
		} else if !m.isSet && !s.seen[m.field] {
			findings = append(findings, fmt.Sprintf("%s: no sampled record has the field %s, so it is NULL; %s", m.key, m.field, hint(m.field, had)))
		}
	}

	return findings
}

func hint(field string, had []string) string {
	// An object that holds the field is no other spelling of it.
	others := slices.DeleteFunc(slices.Clone(had), func(path string) bool { return isWithin(field, path) })

	if near := config.Nearest(field, others); near != "" {
		return fmt.Sprintf("did you mean %.256s?", near)
	}

	return "a path is whole, such as user.email, and its case counts"
}
