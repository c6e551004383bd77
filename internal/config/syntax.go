package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// document parses the text, and returns its root or reports why there is none.
func (d *decoder) document(data []byte) *yaml.Node {
	documents, err := parseDocuments(data)
	noBreakSpace := noBreakIndent.FindIndex(data)

	switch {
	case noBreakSpace != nil:
		line := 1 + bytes.Count(data[:noBreakSpace[0]], []byte("\n"))
		d.addAt(line, "", "the line is indented with a no-break space", "indent with ordinary spaces")
	case err != nil:
		d.syntaxError(data, err)
	case len(documents) == 0:
		d.addAt(1, "", "the configuration is empty", "give kafka.brokers and at least one pipeline")
	case len(documents) > 1:
		d.addAt(documents[1].Line, "", "a second YAML document starts here", "remove the --- and list all pipelines under one pipelines key")
	default:
		return documents[0]
	}

	return nil
}

func parseDocuments(data []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	in := yaml.NewDecoder(bytes.NewReader(data))

	for {
		var doc yaml.Node

		err := in.Decode(&doc)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}

		if err != nil {
			return nil, err
		}

		if len(doc.Content) > 0 && !isNull(doc.Content[0]) {
			documents = append(documents, doc.Content[0])
		}
	}
}

var (
	errorPrefix    = regexp.MustCompile(`^yaml: (line \d+: )?`)
	tabIndent      = regexp.MustCompile(`^[ -]*\t`)
	noBreakIndent  = regexp.MustCompile(`(?m)^[ -]*\x{a0}`) // from a web page; YAML reads it as part of the key
	variableInFlow = regexp.MustCompile(`(^|[^$])[\[{]([^"']|"[^"]*"|'[^']*')*\$\{`)
)

func (d *decoder) syntaxError(data []byte, err error) {
	lines := bytes.SplitAfter(data, []byte("\n"))
	line := failingLine(lines, err)
	text := lines[line-1]
	cause := errorPrefix.ReplaceAllString(err.Error(), "")

	remedy := "check the indentation and brackets here, and quote a value that holds any of : # { } [ ] , & * ! % @"
	switch {
	case strings.Contains(cause, "unknown anchor"):
		// The library's message would quote the name, which may be a password that starts with *.
		cause, remedy = "an alias names no anchor", "define the anchor above it, or quote a value that starts with *"
	case strings.Contains(cause, "UTF-8") || !utf8.Valid(text):
		cause, remedy = "the text is not UTF-8", "save the file as UTF-8"
	case bytes.HasPrefix(text, []byte("```")):
		cause, remedy = "the line is a Markdown code fence", "remove it"
	case tabIndent.Match(text):
		cause, remedy = "the line is indented with a tab", "indent with spaces"
	case bytes.Contains(text, []byte("\u00a0")):
		cause, remedy = "the line holds a no-break space", "replace it with an ordinary space"
	case strings.Contains(cause, "escape") || strings.Contains(cause, "hexdecimal"):
		remedy = "put a value that holds backslashes in single quotes"
	case variableInFlow.Match(text):
		cause, remedy = "a variable inside [ ] or { } is not quoted", `write "${NAME}"`
	}

	d.addAt(line, "", "invalid YAML: "+cause, remedy)
}

// failingLine finds the first line after which the text fails as the whole does. The library's own
// number is often that of the enclosing block, and some errors have none.
func failingLine(lines [][]byte, err error) int {
	const maxLines = 2000 // the search is quadratic

	var prefix []byte
	for i, line := range lines[:min(len(lines), maxLines)] {
		prefix = append(prefix, line...)
		if _, got := parseDocuments(prefix); got != nil && got.Error() == err.Error() {
			return i + 1
		}
	}

	return min(len(lines), maxLines)
}
