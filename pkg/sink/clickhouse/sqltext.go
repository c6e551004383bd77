package clickhouse

import (
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
)

type tableName struct{ database, name string }

func (n tableName) String() string { return n.database + "." + n.name }

func (n tableName) sql() string {
	if n.database == "" {
		return schema.QuoteName(n.name)
	}

	return schema.QuoteName(n.database) + "." + schema.QuoteName(n.name)
}

// filter picks the table's rows out of a system table, given the name of its column for tables.
func (n tableName) filter(column string) string {
	return "database = " + schema.QuoteText(n.database) + " AND " + column + " = " + schema.QuoteText(n.name)
}

func commas(parts []string) string { return strings.Join(parts, ", ") }

func quoteEach(parts []string, quote func(string) string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = quote(part)
	}

	return commas(quoted)
}

func textList(texts []string) string { return "(" + quoteEach(texts, schema.QuoteText) + ")" }

func nameList(names []string) string { return quoteEach(names, schema.QuoteName) }

func cast(expression, declared string) string {
	return "CAST((" + expression + "), " + schema.QuoteText(declared) + ")"
}

func onCluster(cluster string) string {
	if cluster == "" {
		return ""
	}

	return " ON CLUSTER " + schema.QuoteText(cluster)
}

// parseCount reads what toString made of an integer.
func parseCount(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
