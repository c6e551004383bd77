package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	variable = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)
	// capture also matches $$, so that an escaped dollar never starts one.
	capture        = regexp.MustCompile(`\$(?:\$|(\d+)|\{(\d+)\})`)
	bracedCapture  = regexp.MustCompile(`^\$\{\d+\}`)
	escapeTemplate = strings.NewReplacer("$", "$$").Replace
)

// expandVariables replaces ${VAR} and ${VAR:-default}. What a variable holds is never expanded again.
// A template keeps its literal dollars doubled, for the captures to be filled in later.
func expandVariables(text string, template bool, lookup func(string) (string, bool)) (string, *mistake) {
	var out strings.Builder
	literal := func(s string) {
		if template {
			s = escapeTemplate(s)
		}

		out.WriteString(s)
	}

	for text != "" {
		switch {
		case strings.HasPrefix(text, "$$"):
			literal("$")
			text = text[2:]
		case strings.HasPrefix(text, "${") && !bracedCapture.MatchString(text):
			m := variable.FindStringSubmatch(text)
			if m == nil {
				return "", &mistake{"${ does not start a variable", "write ${NAME} or ${NAME:-default}, or $$ for a dollar sign"}
			}

			value, set := lookup(m[1])
			if fallback, has := strings.CutPrefix(m[2], ":-"); has && (!set || value == "") {
				value, set = fallback, true
			}

			if !set {
				return "", &mistake{
					fmt.Sprintf("the environment variable %s is not set", m[1]),
					fmt.Sprintf("set it, or write ${%s:-default}", m[1]),
				}
			}

			literal(value)
			text = text[len(m[0]):]
		default:
			out.WriteByte(text[0])
			text = text[1:]
		}
	}

	return out.String(), nil
}

// fillCaptures replaces $1 and ${1} by get(1), and $$ by $. Unlike regexp's Expand, it reads
// $1_raw as capture 1 and then _raw.
func fillCaptures(template string, get func(int) string) string {
	return capture.ReplaceAllStringFunc(template, func(ref string) string {
		if ref == "$$" {
			return "$"
		}

		n, _ := strconv.Atoi(strings.Trim(ref, "${}")) // overflow gives MaxInt, which no pattern has
		return get(n)
	})
}
