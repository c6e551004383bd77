package clickhouse

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
)

// tableComment marks a table that sinkd created. The number is the version of this format.
const tableComment = "Created by sinkd [sinkd:1]"

var (
	tableMark  = regexp.MustCompile(`\[sinkd:\d+[ \]]`)
	columnMark = regexp.MustCompile(`(?s) ?\[sinkd:\d+ (\{.*\})\]`)
)

// columnNote is what sinkd keeps in a column's comment. Later versions may only add to it.
type columnNote struct {
	Role    schema.Role `json:"role,omitempty"`
	Aliases []string    `json:"aliases,omitempty"`
	Origin  string      `json:"origin,omitempty"`
}

// splitComment parts a column's comment into the user's text and sinkd's note.
func splitComment(comment string) (text string, note columnNote) {
	at := columnMark.FindStringSubmatchIndex(comment)
	if at == nil || json.Unmarshal([]byte(comment[at[2]:at[3]]), &note) != nil {
		return comment, columnNote{}
	}

	return comment[:at[0]] + comment[at[1]:], note
}

func joinComment(text string, f schema.Field) string {
	if f.Role == "" && len(f.Aliases) == 0 && f.Origin == "" {
		return text
	}

	note, _ := json.Marshal(columnNote{Role: f.Role, Aliases: f.Aliases, Origin: f.Origin}) // strings cannot fail
	return strings.TrimPrefix(text+" [sinkd:1 "+string(note)+"]", " ")
}
