package config

import (
	"reflect"
	"slices"
	"strings"
	"time"
)

// key is what a struct field's tags say about one configuration key.
type key struct {
	name, doc, fallback, min      string
	enum                          []string
	required, file, dir, template bool
	// blank lets a list have items that are empty or only white space.
	blank bool
	index int
	typ   reflect.Type
}

var (
	durationType  = reflect.TypeFor[time.Duration]()
	sizeType      = reflect.TypeFor[Size]()
	startFromType = reflect.TypeFor[StartFrom]()
	tlsType       = reflect.TypeFor[*TLS]()
)

func keysOf(section reflect.Type) []key {
	keys := make([]key, section.NumField())
	for i := range keys {
		field := section.Field(i)
		is := strings.Split(field.Tag.Get("is"), ",")

		keys[i] = key{
			name:     field.Tag.Get("yaml"),
			doc:      field.Tag.Get("doc"),
			fallback: field.Tag.Get("default"),
			min:      field.Tag.Get("min"),
			required: slices.Contains(is, "required"),
			file:     slices.Contains(is, "file"),
			dir:      slices.Contains(is, "dir"),
			template: slices.Contains(is, "template"),
			blank:    slices.Contains(is, "blank"),
			index:    i,
			typ:      field.Type,
		}

		if enum := field.Tag.Get("enum"); enum != "" {
			keys[i].enum = strings.Split(enum, ",")
		}
	}

	return keys
}

// section returns the struct that holds the keys under k, or nil if k takes a value.
func (k key) section() reflect.Type {
	t := k.typ
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}

	if t.Kind() != reflect.Struct || t == startFromType {
		return nil
	}

	return t
}

// placesOf lists the dotted path of every key called name, at or under section.
func placesOf(name string, section reflect.Type, path string) []string {
	var places []string
	for _, k := range keysOf(section) {
		if k.name == name {
			places = append(places, child(path, name))
		}

		if inner := k.section(); inner != nil {
			places = append(places, placesOf(name, inner, child(path, k.name))...)
		}
	}

	return places
}

// setDefaults fills a section, and the sections that it always has, from the default tags.
func setDefaults(section reflect.Value) {
	for _, k := range keysOf(section.Type()) {
		field := section.Field(k.index)
		switch {
		case k.fallback != "":
			if bad := setScalar(field, k.fallback, k); bad != nil {
				panic("config: bad default for " + k.name + ": " + bad.cause)
			}
		case field.Kind() == reflect.Struct:
			setDefaults(field)
		}
	}
}

// defaults returns a section with every default set.
func defaults[T any]() T {
	var section T
	setDefaults(reflect.ValueOf(&section).Elem())

	return section
}
