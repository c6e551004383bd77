package cdc

import (
	"fmt"
	"slices"
	"strings"
)

// The random workload. In a value, # stands for a number that has not been used before.

var (
	small  = of("int", "#", "-#")
	bigger = of("bigint", "#", "4000000000#")
	text   = of("varchar(40)", "'t#'", "'00#'")
	price  = number("decimal(10,2)", "#.25")
	dearer = number("decimal(20,5)", "100000000#.00001")
)

// createTables makes the all-types table, one whose columns change, and one of large values.
func (s *source) createTables() {
	s.createAllTypes(handling{})
	s.create("altered", column{"n", small, "NOT NULL"}, column{"stock", small, "DEFAULT 25"}, column{"city", text, ""}, column{"price", price, ""})

	if s.mysql {
		s.create("large", column{"n", small, ""}, column{"body", of("mediumtext", "repeat('body #', 500)").spelled("hex(sha2($, 256))", "hex(lower(hex(SHA256($))))"), ""})
		return
	}

	hashed := func(sql, value, source, mirror string) column {
		return column{name: "a_" + notInNames.ReplaceAllString(sql, "_"), kind: of(sql, value).spelled("md5("+source+")", "lower(hex(MD5("+mirror+")))")}
	}

	const joined, concatenated = "coalesce(array_to_string($, ','), '')", "arrayStringConcat($, ',')"

	large := s.create("large", column{"n", small, ""},
		hashed("text", "repeat('body #', 500)", "$", "$"),
		hashed("bytea", "repeat('\\000#', 600)::bytea", "$", "$"),
		hashed("jsonb", "to_jsonb(repeat('json #', 500))", "$::text", "$"),
		hashed("text[]", "array_fill('tag #'::text, ARRAY[300])", joined, concatenated),
		hashed("date[]", "array_fill('1970-01-01'::date + #, ARRAY[700])", joined, concatenated),
		hashed("int[]", "array_fill(#, ARRAY[700])", joined, concatenated))

	for _, c := range large.columns[1:] {
		// Uncompressed, a few kilobytes are enough to be stored out of line.
		s.Exec("ALTER TABLE large ALTER COLUMN " + c.name + " SET STORAGE EXTERNAL")
	}
}

func pick[T any](s *source, from []T) T { return from[s.random.IntN(len(from))] }

func (s *source) value(c column) string {
	if !strings.Contains(c.suffix, "NOT NULL") && s.random.IntN(8) == 0 {
		return "NULL"
	}

	return strings.ReplaceAll(pick(s, c.values), "#", fmt.Sprint(s.next()))
}

// insertRow prefers a key that may have been used before.
func (s *source) insertRow(t *table) string {
	id := s.random.IntN(30)
	if slices.Contains(t.ids, id) || slices.Contains(t.retired, id) {
		id = s.next()
	}

	return t.insert(id, s.value)
}

func (s *source) changeRow(t *table) string {
	choice := s.random.IntN(20)
	if choice < 6 || len(t.ids) == 0 {
		return s.insertRow(t)
	}

	i, c := s.random.IntN(len(t.ids)), pick(s, t.columns)
	id := t.ids[i]
	switch {
	case choice < 14:
		return fmt.Sprintf("UPDATE %s SET %s = %s WHERE id = %d", t.name, c.name, s.value(c), id)
	case choice < 15:
		return fmt.Sprintf("UPDATE %s SET %s = %s WHERE id %% 5 = %d", t.name, c.name, s.value(c), id%5)
	case choice < 18:
		t.ids = slices.Delete(t.ids, i, i+1)
		return fmt.Sprintf("DELETE FROM %s WHERE id = %d", t.name, id)
	}

	t.ids[i] = s.next()

	if t.name == "large" && !s.mysql {
		// Using the old key again could replace its large values before the new key has them.
		t.retired = append(t.retired, id)
	}

	return fmt.Sprintf("UPDATE %s SET id = %d WHERE id = %d", t.name, t.ids[i], id)
}

func (s *source) transaction(statements ...string) {
	s.Exec("BEGIN; " + strings.Join(statements, "; ") + "; COMMIT")
}

// churn runs some transactions, and ends with a row in every table, which brings its new columns.
func (s *source) churn(transactions int) {
	for range transactions {
		var statements []string
		for range 1 + s.random.IntN(4) {
			statements = append(statements, s.changeRow(pick(s, s.tables)))
		}

		s.transaction(statements...)
	}

	if !s.mysql {
		s.Exec("SELECT pg_logical_emit_message(true, 'note', 'not a row')")
	}

	for _, t := range s.tables {
		s.Exec(t.insert(s.next(), s.value))
	}
}

// truncate has inserts on both sides of it, in one transaction where the source allows that.
func (s *source) truncate(t *table) {
	before := s.insertRow(t)
	t.ids = nil
	s.transaction(before, "TRUNCATE TABLE "+t.name, s.insertRow(t), s.insertRow(t))
}

// The ways to alter a table. Each returns a clause, or nothing if it does not apply.
var alterations = []func(*source, *table) string{
	(*source).addColumn, (*source).renameColumn, (*source).widenColumn, (*source).dropColumn, (*source).addColumn, (*source).swapColumns, (*source).retypeColumn,
}

// alter makes each kind of change once, in a random order, among other changes.
func (s *source) alter(t *table) {
	for _, i := range s.random.Perm(len(alterations)) {
		if clause := alterations[i](s, t); clause != "" {
			s.Exec("ALTER TABLE " + t.name + " " + clause)
		}

		for range s.random.IntN(4) {
			s.Exec(s.changeRow(t))
		}
	}
}

func (t *table) find(is func(column) bool) *column {
	if i := slices.IndexFunc(t.columns, is); i >= 0 {
		return &t.columns[i]
	}

	return nil
}

// freeName reuses names in MySQL, which says what became of them.
func (s *source) freeName(t *table) string {
	name := pick(s, []string{"n", "stock", "city", "price", "extra"})
	if !s.mysql || t.find(func(c column) bool { return c.name == name }) != nil {
		name = fmt.Sprint("c", s.next())
	}

	return name
}

func (s *source) addColumn(t *table) string {
	c := pick(s, []column{{"", small, ""}, {"", small, "NOT NULL DEFAULT 3"}, {"", text, "DEFAULT 'it''s'"}, {"", price, "DEFAULT 1.5"}})
	c.name = s.freeName(t)
	t.columns = append(t.columns, c)

	return "ADD COLUMN " + c.definition()
}

func (s *source) dropColumn(t *table) string {
	i := s.random.IntN(len(t.columns))
	name := t.columns[i].name
	t.columns = slices.Delete(t.columns, i, i+1)

	return "DROP COLUMN " + name
}

// postgresRenames tells sinkd of the one rename that PostgreSQL makes, and does not announce.
const postgresRenames = "schema: {renames: {city: town}}"

func (s *source) renameColumn(t *table) string {
	c, name := t.find(func(c column) bool { return c.name == "city" }), "town"
	if s.mysql {
		c, name = &t.columns[s.random.IntN(len(t.columns))], s.freeName(t)
	} else if c == nil {
		return ""
	}

	old := c.name
	c.name = name

	if s.mysql && s.random.IntN(2) == 0 {
		return "CHANGE " + old + " " + c.definition()
	}

	return "RENAME COLUMN " + old + " TO " + name
}

func (s *source) swapColumns(t *table) string {
	if !s.mysql {
		return ""
	}

	order := s.random.Perm(len(t.columns))
	a, b := &t.columns[order[0]], &t.columns[order[1]]
	a.name, b.name = b.name, a.name

	// Debezium 3.7.1 loses a column if this is one statement.
	s.Exec(fmt.Sprintf("ALTER TABLE %s RENAME COLUMN %s TO spare", t.name, a.name), fmt.Sprintf("ALTER TABLE %s RENAME COLUMN %s TO %s", t.name, b.name, a.name))

	return "RENAME COLUMN spare TO " + b.name
}

func (s *source) widenColumn(t *table) string {
	c := t.find(func(c column) bool { return c.sql == small.sql || c.sql == price.sql })
	if c == nil {
		return ""
	}

	c.kind = map[string]kind{small.sql: bigger, price.sql: dearer}[c.sql]

	if s.mysql {
		c.suffix = strings.TrimPrefix(c.suffix, "NOT NULL")
		return "MODIFY COLUMN " + c.definition()
	}

	return "ALTER COLUMN " + c.name + " TYPE " + c.sql
}

func (s *source) retypeColumn(t *table) string {
	c := t.find(func(c column) bool { return c.sql == small.sql || c.sql == bigger.sql })
	if c == nil {
		return ""
	}

	c.kind = text

	if s.mysql {
		return "MODIFY " + c.definition()
	}

	return "ALTER COLUMN " + c.name + " TYPE " + c.sql
}
