// Package outline writes YAML in which any key can carry the reason for its value.
package outline

import (
	"regexp"
	"strconv"
	"strings"
)

// Node is a key with its value or the keys under it. The zero Node is an empty document.
type Node struct {
	key, value string
	reason     string
	// comment is set if the node is written as a comment: a remark, or a key that the reader may turn on.
	comment  bool
	children []*Node
}

const itemKey = "-"

// Section returns the keys under a key, which it adds if need be. A section that stays empty is not written.
func (n *Node) Section(key string) *Node {
	for _, child := range n.children {
		if child.key == key && !child.comment {
			return child
		}
	}

	return n.add(&Node{key: key})
}

// Item adds an entry to the list that n holds.
func (n *Node) Item() *Node { return n.add(&Node{key: itemKey}) }

// Set gives a key a value, unless that is empty.
func (n *Node) Set(key, value string) *Node {
	if value == "" {
		return new(Node)
	}

	return n.SetYAML(key, Quote(value))
}

// SetList gives a key a list, unless that is empty.
func (n *Node) SetList(key string, values ...string) *Node {
	if len(values) == 0 {
		return new(Node)
	}

	return n.SetYAML(key, List(values...))
}

// SetYAML gives a key a value that is already spelled as YAML.
func (n *Node) SetYAML(key, value string) *Node {
	child := n.Section(key)
	child.value = value

	return child
}

// Suggest adds a key as a comment. Its value is spelled as YAML.
func (n *Node) Suggest(key, value string) *Node {
	return n.add(&Node{key: key, value: value, comment: true})
}

// Remark adds a line of comment, or for empty text a blank line.
func (n *Node) Remark(text string) { n.add(&Node{reason: text, comment: true}) }

// Because puts a reason at the end of the key's line.
func (n *Node) Because(reason string) { n.reason = reason }

func (n *Node) add(child *Node) *Node {
	n.children = append(n.children, child)
	return child
}

// String returns the keys under n as a document.
func (n *Node) String() string { return strings.Join(n.innerLines(), "\n") + "\n" }

func (n *Node) innerLines() (lines []string) {
	for _, child := range n.children {
		lines = append(lines, child.lines()...)
	}

	return lines
}

func (n *Node) lines() []string {
	inner := n.innerLines()
	for i, line := range inner {
		inner[i] = strings.TrimRight("  "+line, " ")
	}

	switch {
	case n.comment && n.key == "" && n.reason == "":
		return []string{""}
	case n.comment && n.key == "":
		return []string{comment(n.reason)}
	case n.value == "" && len(inner) == 0:
		return nil
	case n.key == itemKey && n.value == "":
		inner[0] = itemKey + inner[0][1:]
		return inner
	}

	line := strings.TrimSpace(Quote(n.key) + ": " + n.value)
	if n.comment {
		line = "# " + line
	}

	if n.reason != "" {
		line += "  " + comment(n.reason)
	}

	return append([]string{line}, inner...)
}

// comment keeps text on its line, whatever names from records it holds.
func comment(text string) string {
	return "# " + strings.Map(func(r rune) rune {
		if !strconv.IsPrint(r) {
			return ' '
		}

		return r
	}, text)
}

var bareWord = regexp.MustCompile(`^[\w/][\w./-]*$`)

// Quote spells text as a YAML scalar.
func Quote(text string) string {
	if bareWord.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}

	return strconv.Quote(text) // YAML has all of Go's escapes
}

// List spells values as a YAML list on one line.
func List(values ...string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = Quote(value)
	}

	return "[" + strings.Join(quoted, ", ") + "]"
}
