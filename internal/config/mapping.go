package config

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// entry is one key of a YAML mapping, with aliases followed.
type entry struct {
	name   string
	line   int
	value  *yaml.Node
	inFlow bool // the mapping is written in { }
}

// entries lists a mapping's keys, then those that << merges in and it does not override.
func (d *decoder) entries(mapping *yaml.Node, path string) []entry {
	var all []entry
	taken := map[string]bool{}
	visited := map[*yaml.Node]bool{} // a mapping can merge itself
	var visit func(n *yaml.Node)
	visit = func(n *yaml.Node) {
		if visited[n] {
			return
		}

		visited[n] = true

		own, merged := d.ownEntries(n, path)
		for _, e := range own {
			if !taken[e.name] {
				taken[e.name] = true
				all = append(all, e)
			}
		}

		for _, source := range merged {
			visit(source)
		}
	}

	visit(mapping)

	return all
}

func (d *decoder) ownEntries(n *yaml.Node, path string) (own []entry, merged []*yaml.Node) {
	firstLine := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		name, value := resolve(n.Content[i]), resolve(n.Content[i+1])
		line := n.Content[i].Line

		switch {
		case name.Kind != yaml.ScalarNode:
			d.addAt(line, path, "a key is "+describe(name), "quote a value that starts with { or [")
		case name.Tag == "!!merge":
			merged = append(merged, d.mergeSources(value, line, path)...)
		case firstLine[name.Value] > 0:
			d.addAt(line, path, fmt.Sprintf("duplicate key %q, first set on line %d", name.Value, firstLine[name.Value]), "keep one of them")
		default:
			firstLine[name.Value] = line
			own = append(own, entry{name: name.Value, line: line, value: value, inFlow: n.Style&yaml.FlowStyle != 0})
		}
	}

	return own, merged
}

func (d *decoder) mergeSources(value *yaml.Node, line int, path string) (sources []*yaml.Node) {
	candidates := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		candidates = value.Content
	}

	for _, candidate := range candidates {
		candidate = resolve(candidate)
		if candidate.Kind == yaml.MappingNode {
			sources = append(sources, candidate)
		} else {
			d.addAt(line, path, "<< cannot merge "+describe(candidate), "give it the alias of a mapping")
		}
	}

	return sources
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}

	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// describe names a node's shape. It never quotes it, as a misplaced value may be a secret.
func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "keys"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "nothing"
	}

	return "a single value"
}
