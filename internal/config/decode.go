package config

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decoder walks YAML nodes into the structs, and goes on after a mistake so as to report them all.
type decoder struct {
	report
	host Host
	dir  string
}

const quoteCommas = "inside [ ] or { } a comma ends a value, so quote one that holds a comma"

func (d *decoder) value(n *yaml.Node, v reflect.Value, k key, path string) {
	switch {
	case v.Type() == tlsType && n.Kind == yaml.ScalarNode:
		d.tlsSwitch(n, v, path)
	case v.Type() == startFromType && n.Kind == yaml.MappingNode:
		var from struct {
			Group string `yaml:"group" is:"required"`
		}

		d.section(n, reflect.ValueOf(&from).Elem(), path)
		v.Set(reflect.ValueOf(StartFrom{Kind: StartGroup, Group: from.Group}))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		setDefaults(v.Elem())
		d.section(n, v.Elem(), path)
	case v.Kind() == reflect.Struct && v.Type() != startFromType:
		d.section(n, v, path)
	case v.Kind() == reflect.Slice && k.section() != nil:
		d.sections(n, v, path)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.ValueOf(d.list(n, k, path)))
	case v.Kind() == reflect.Map:
		v.Set(reflect.ValueOf(d.dictionary(n, k, path)))
	default:
		d.scalar(n, v, k, path)
	}
}

func (d *decoder) section(n *yaml.Node, v reflect.Value, path string) {
	keys := keysOf(v.Type())
	if n.Kind != yaml.MappingNode {
		d.add(path, "expected keys, found "+describe(n), fmt.Sprintf("write them indented as key: value, starting with %s", keys[0].name))
		return
	}

	given := map[string]bool{}
	for _, e := range d.entries(n, path) {
		i := slices.IndexFunc(keys, func(k key) bool { return k.name == e.name })
		if i < 0 {
			holdsAnchors := path == "" && strings.HasPrefix(e.name, "x-") // as in Compose
			if !holdsAnchors {
				// A key that is only misspelled is not reported as missing too.
				meant := d.unknownKey(e, keys, path)
				given[meant] = true
			}

			continue
		}

		k, field, at := keys[i], v.Field(i), child(path, e.name)
		if isNull(e.value) && e.value.Anchor != "" {
			d.addAt(e.line, at, "the value starts with &, which YAML reads as an anchor", "put it in quotes")
		}

		// An empty tls or sink may have been meant to turn it on, so it is not taken as absent.
		if isNull(e.value) && (k.typ.Kind() != reflect.Pointer || e.value.Value != "") {
			continue
		}

		given[k.name] = true
		d.lines[at] = e.line

		before := len(d.problems)
		d.value(e.value, field, k, at)

		if k.required && len(d.problems) == before && field.IsZero() {
			d.add(at, "is empty", "give it a value")
		}
	}

	for _, k := range keys {
		if k.required && !given[k.name] {
			d.add(child(path, k.name), "is missing", "add "+example(k))
		}
	}
}

// example says what to add for a missing key: the key and, if it is a section, the first key under it.
func example(k key) string {
	if inner := k.section(); inner != nil {
		return fmt.Sprintf("the key %s, with %s under it", k.name, keysOf(inner)[0].name)
	}

	return "the key " + k.name
}

// unknownKey reports e, and returns the key that was probably meant, if any.
func (d *decoder) unknownKey(e entry, keys []key, path string) (meant string) {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}

	name := e.name

	// "password:abc", or the tail of a value cut at a comma, is read as a key and may be a secret.
	if before, _, found := strings.Cut(name, ":"); found {
		d.addAt(e.line, path, fmt.Sprintf("no space follows the colon of %q", before), "write key: value")
		return before
	}

	meant = Nearest(name, names)
	if isNull(e.value) && e.inFlow && meant == "" {
		d.addAt(e.line, path, "an unknown key has no value", quoteCommas)
		return ""
	}

	remedy := "the keys here are " + strings.Join(names, ", ")
	if meant != "" {
		remedy = fmt.Sprintf("did you mean %q?", meant)
	}

	places := placesOf(name, reflect.TypeFor[Config](), "")
	if len(places) > 0 && len(places) <= 3 {
		remedy += " (or check the indentation: there is " + strings.Join(places, " and ") + ")"
	}

	d.addAt(e.line, path, fmt.Sprintf("unknown key %q", name), remedy)

	return meant
}

func (d *decoder) sections(n *yaml.Node, v reflect.Value, path string) {
	if n.Kind != yaml.SequenceNode {
		d.add(path, "expected a list, found "+describe(n), `start each entry with "- name:"`)
		return
	}

	for i, item := range n.Content {
		at := element(path, i)
		d.lines[at] = item.Line
		entry := reflect.New(v.Type().Elem()).Elem()
		setDefaults(entry)
		d.section(resolve(item), entry, at)
		v.Set(reflect.Append(v, entry))
	}
}

// list also takes one value with commas in it, which is how a list comes from a variable.
func (d *decoder) list(n *yaml.Node, k key, path string) []string {
	if n.Kind == yaml.MappingNode {
		d.add(path, "expected a list, found keys", "write [a, b]")
		return nil
	}

	if n.Kind == yaml.ScalarNode {
		text, _ := d.text(n, false, path)
		if k.blank {
			return []string{text}
		}

		items := splitList(text)

		items = slices.DeleteFunc(items, func(s string) bool { return s == "" })
		if len(items) == 0 {
			return nil
		}

		return items
	}

	var items []string
	for i, item := range n.Content {
		at := element(path, i)
		d.lines[at] = item.Line

		text, ok := d.text(resolve(item), false, at)
		switch {
		case !ok:
		case strings.TrimSpace(text) == "" && !k.blank:
			d.add(at, "is empty", "give it a value or remove it")
		case cutAtComma(n, item):
			d.add(at, fmt.Sprintf("%q lacks a closing bracket", text), quoteCommas)
		}

		items = append(items, text)
	}

	return items
}

func (d *decoder) dictionary(n *yaml.Node, k key, path string) map[string]string {
	if n.Kind != yaml.MappingNode {
		d.add(path, "expected keys, found "+describe(n), "write {name: value}")
		return nil
	}

	var values map[string]string
	for _, e := range d.entries(n, path) {
		at := child(path, e.name)
		d.lines[at] = e.line

		if cutAtComma(n, e.value) {
			d.add(at, fmt.Sprintf("%q lacks a closing bracket", e.value.Value), quoteCommas)
			break // what follows is the rest of this value
		}

		if isNull(e.value) {
			d.add(at, "has no value", "give it one or remove it")
			continue
		}

		var text string
		d.scalar(e.value, reflect.ValueOf(&text).Elem(), k, at)

		if values == nil {
			values = map[string]string{}
		}

		values[e.name] = text
	}

	return values
}

// cutAtComma recognises the first half of an unquoted Decimal(18,4) inside [ ] or { }.
func cutAtComma(parent, n *yaml.Node) bool {
	return parent.Style&yaml.FlowStyle != 0 && n.Style == 0 && strings.Count(n.Value, "(") > strings.Count(n.Value, ")")
}

func (d *decoder) scalar(n *yaml.Node, v reflect.Value, k key, path string) {
	text, ok := d.text(n, k.template, path)
	if !ok {
		return
	}

	if (k.file || k.dir) && text != "" {
		if !filepath.IsAbs(text) {
			text = filepath.Join(d.dir, text)
		}

		if err := d.host.CheckPath(text, k.dir); err != nil {
			d.add(path, fmt.Sprintf("cannot read %s: %v", text, err),
				"correct the path or its permissions; a relative path starts at the configuration's folder")
		}
	}

	if bad := setScalar(v, text, k); bad != nil {
		d.add(path, bad.cause, bad.remedy)
	}
}

// text returns a scalar with its variables expanded.
func (d *decoder) text(n *yaml.Node, template bool, path string) (string, bool) {
	switch {
	case n.Kind != yaml.ScalarNode:
		d.add(path, "expected one value, found "+describe(n), "write a single value, in quotes if it holds brackets or a colon and a space")
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str" && n.Tag != "!!int" && n.Tag != "!!bool":
		d.add(path, "the value starts with !, which YAML reads as a tag", "put it in quotes")
	case strings.HasPrefix(n.Value, "“") && strings.HasSuffix(n.Value, "”") && n.Style == 0,
		strings.HasPrefix(n.Value, "‘") && strings.HasSuffix(n.Value, "’") && n.Style == 0:
		d.add(path, "the value is in typographic quotes", `use straight quotes (")`)
	default:
		text, bad := expandVariables(n.Value, template, d.host.LookupEnv)
		if bad == nil {
			return text, true
		}

		d.add(path, bad.cause, bad.remedy)
	}

	return "", false
}

// tlsSwitch reads tls: true and tls: false.
func (d *decoder) tlsSwitch(n *yaml.Node, v reflect.Value, path string) {
	text, ok := d.text(n, false, path)
	if !ok {
		return
	}

	on, ok := parseBool(text)
	if !ok {
		d.add(path, "expected keys, found "+describe(n), "write tls: {} to turn TLS on with the system's roots, or remove the key")
	} else if on {
		v.Set(reflect.ValueOf(&TLS{}))
	}
}
