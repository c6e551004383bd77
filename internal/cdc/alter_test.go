package cdc

import (
	"fmt"
	"testing"
)

func TestAltersAreReadForTheirColumns(t *testing.T) {
	// Each is spelled as the table, then what is renamed, dropped, added and retyped.
	for statement, want := range map[string]string{
		"ALTER TABLE t RENAME COLUMN a TO b":                                             ".t [[a b]] [] [] []",
		"/* app */ alter table `my db`.`a``b` change `x y` z int after id":               "my db.a`b [[x y z]] [] [] [x y]",
		"ALTER TABLE t CHANGE COLUMN a a bigint, MODIFY b decimal(10,2), ALGORITHM=COPY": ".t [] [] [] [a b]",
		"ALTER TABLE t DROP a, DROP COLUMN `index`, DROP INDEX b, DROP PRIMARY KEY":      ".t [] [a index] [] []",
		"ALTER TABLE t ADD (a int, b enum('x,','DROP c'), KEY k (a)), ADD INDEX i (b)":   ".t [] [] [a b] []",
		"ALTER TABLE t ADD a text COMMENT 'it''s \\', DROP b' -- , DROP c\n, DROP d":     ".t [] [d] [a] []",
		"ALTER TABLE t /*!80000 RENAME COLUMN a TO b */":                                 ".t [[a b]] [] [] []",
		"ALTER TABLE t RENAME INDEX a TO b, RENAME TO u, ALTER a DROP DEFAULT":           ".t [] [] [] []",
		"ALTER TABLE t DROP FOREIGN KEY f, DROP CHECK c, DROP PARTITION p":               ".t [] [] [] []",
		"ALTER TABLE":  ". [] [] [] []",
		"DROP TABLE t": ". [] [] [] []",
	} {
		database, table, s := parseAlter(statement)
		if got := fmt.Sprint(database, ".", table, " ", s.renamed, s.dropped, s.added, s.retyped); got != want {
			t.Errorf("%s\n got %s\nwant %s", statement, got, want)
		}
	}
}
