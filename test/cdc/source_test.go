package cdc

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

// source is a real database, and what a workload knows of its tables.
type source struct {
	*harness.SourceDatabase
	mysql  bool
	random *rand.Rand
	tables []*table
	// serial numbers whatever must not repeat.
	serial int
}

type table struct {
	name    string
	columns []column
	// ids are the live keys, and retired those that a change of key has left.
	ids, retired []int
}

type column struct {
	name string
	kind
	// suffix is the rest of its definition.
	suffix string
}

func (c column) definition() string { return c.name + " " + c.sql + " " + c.suffix }

func newSource(t *testing.T, mysql bool, seed uint64) *source {
	s := &source{mysql: mysql, random: rand.New(rand.NewPCG(seed, 0)), serial: 1000}
	if mysql {
		s.SourceDatabase = harness.MySQL(t)
		return s
	}

	s.SourceDatabase = harness.Postgres(t)
	s.Exec("CREATE EXTENSION hstore", "CREATE EXTENSION ltree", "CREATE EXTENSION citext", "CREATE TYPE mood AS ENUM ('sad', 'o,k')")

	return s
}

func (s *source) dialect() string {
	if s.mysql {
		return "mysql"
	}

	return "postgres"
}

// create makes a table whose key is (region, id), in another order than its columns.
func (s *source) create(name string, columns ...column) *table {
	definitions := []string{"id int", "region varchar(9) DEFAULT 'eu'"}
	for _, c := range columns {
		definitions = append(definitions, c.definition())
	}

	s.Exec(fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (region, id))", name, strings.Join(definitions, ", ")))
	s.tables = append(s.tables, &table{name: name, columns: columns})

	return s.tables[len(s.tables)-1]
}

var notInNames = regexp.MustCompile(`\W+`)

func (s *source) createAllTypes(h handling) *table {
	kinds := postgresKinds(h)
	if s.mysql {
		kinds = mysqlKinds(h)
	}

	var columns []column
	for _, k := range kinds {
		columns = append(columns, column{name: "a_" + strings.ToLower(notInNames.ReplaceAllString(k.sql, "_")), kind: k})
	}

	return s.create("all_types", columns...)
}

// insertEveryValue adds rows that hold each column's every value, and a row of NULLs.
func (s *source) insertEveryValue(t *table) {
	most := len(slices.MaxFunc(t.columns, func(a, b column) int { return len(a.values) - len(b.values) }).values)
	for row := range most {
		s.Exec(t.insert(s.next(), func(c column) string { return c.values[row%len(c.values)] }))
	}

	s.Exec(t.insert(s.next(), func(column) string { return "NULL" }))
}

func (s *source) next() int {
	s.serial++
	return s.serial
}

func (t *table) insert(id int, value func(column) string) string {
	names, values := []string{"id"}, []string{fmt.Sprint(id)}
	for _, c := range t.columns {
		names, values = append(names, c.name), append(values, value(c))
	}

	t.ids = append(t.ids, id)

	return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", t.name, strings.Join(names, ", "), strings.Join(values, ", "))
}

// connector has the settings that the documentation asks for.
func (s *source) connector(kafka *harness.Broker, h handling) map[string]string {
	config := s.Debezium(kafka.Addr)
	maps.Copy(config, map[string]string{
		"skipped.operations": "none",
		"value.converter":    "org.apache.kafka.connect.json.JsonConverter", "value.converter.replace.null.with.default": "false",
	})

	if s.mysql {
		config["bigint.unsigned.handling.mode"] = "precise"
	}

	maps.Copy(config, h.settings())

	return config
}

func (s *source) topic(t *table) string {
	if s.mysql {
		return s.Name + "." + s.Name + "." + t.name
	}

	return s.Name + ".public." + t.name
}

// contents is what a source table held, and the query that must give the same from its mirror.
type contents struct {
	Table, Query string
	Columns      []string
	Numeric      []bool
	Rows         [][]string
}

func (s *source) contents() (all []contents) {
	plain := "$::text"
	if s.mysql {
		plain = "CAST($ AS char)"
	}

	for _, t := range s.tables {
		c := contents{Table: t.name, Columns: []string{"id", "region"}, Numeric: []bool{false, false}}
		here, there := slices.Clone(c.Columns), slices.Clone(c.Columns)
		for _, column := range t.columns {
			c.Columns, c.Numeric = append(c.Columns, column.name), append(c.Numeric, column.numeric)
			here = append(here, strings.ReplaceAll(cmp.Or(column.source, plain), "$", column.name))

			if column.name == "city" && !s.mysql {
				column.name = "town" // by postgresRenames, from the start
			}

			there = append(there, column.inMirror(column.name))
		}

		c.Query = fmt.Sprintf("SELECT %s FROM %s FINAL ORDER BY id", strings.Join(there, ", "), t.name)
		c.Rows = s.Query(fmt.Sprintf("SELECT %s FROM %s ORDER BY id", strings.Join(here, ", "), t.name))
		all = append(all, c)
	}

	return all
}

func canonical(text string) string {
	if n, ok := new(big.Rat).SetString(text); ok {
		return n.String()
	} else if strings.Contains(text, ".") {
		return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}

	return text
}

// mirrors returns nil if every table equals its source, value by value.
func (r *rig) mirrors(tables []contents) error {
	var differences []string
	for _, c := range tables {
		rows, err := r.db.Server.Query(r.db.Name, c.Query)
		if err != nil {
			return err
		}

		if got, want := firstValues(rows), firstValues(c.Rows); !slices.Equal(got, want) {
			return fmt.Errorf("%s has the ids %v, and its source %v", c.Table, got, want)
		}

		for n, want := range c.Rows {
			for i, got := range rows[n] {
				if got != want[i] && (!c.Numeric[i] || canonical(got) != canonical(want[i])) {
					differences = append(differences, fmt.Sprintf("%s id %s, %s: %.80q, and in the source %.80q", c.Table, want[0], c.Columns[i], got, want[i]))
				}
			}
		}
	}

	if len(differences) > 0 {
		return fmt.Errorf("%d values differ:\n%s", len(differences), strings.Join(differences[:min(len(differences), 40)], "\n"))
	}

	return nil
}

func firstValues(rows [][]string) (values []string) {
	for _, row := range rows {
		values = append(values, row[0])
	}

	return values
}
