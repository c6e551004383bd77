package cdc

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/sinkd/sinkd/internal/command/check"
	"github.com/sinkd/sinkd/test/harness"
)

// checkStatements returns what sinkd check says that run would execute.
func (r *rig) checkStatements() (statements []string) {
	r.t.Helper()

	process := harness.StartSinkd(r.t, "check", "--json", "-c", r.config())
	if status := process.Wait(); status != 0 {
		r.t.Fatalf("check gave exit status %d\n%s", status, process.Stdout())
	}

	var report check.Report
	harness.Must(r.t, json.Unmarshal([]byte(process.Stdout()), &report))

	for _, table := range report.Pipelines[0].Tables {
		statements = append(statements, table.Statements...)
	}

	return statements
}

func TestCheckPrintsWhatRunExecutesForAPendingRename(t *testing.T) {
	const columns = "SELECT name, type, comment FROM system.columns WHERE database = currentDatabase() AND table = 't' ORDER BY position"

	r := newRigOfItsOwn(t, 1)
	r.send(change("c", 10, `{"id":1,"city":"Oslo"}`).fromMySQL().typed("city string?"))
	r.run(0)

	r.alter(20, "ALTER TABLE t RENAME COLUMN city TO town")
	r.send(change("c", 30, `{"id":2,"town":"Lima","zip":15001}`).fromMySQL().typed("town string?", "zip int32?"))

	// The printed statements are tried on a copy of the table.
	statements := r.checkStatements()
	r.db.Exec("CREATE TABLE twin AS t", "EXCHANGE TABLES t AND twin")
	r.db.Exec(statements...)
	printed := r.db.Query(columns)
	r.db.Exec("EXCHANGE TABLES t AND twin")

	r.run(0)
	r.expect("SELECT id, town, zip FROM t FINAL ORDER BY id", `1|Oslo|\N`, "2|Lima|15001")

	if executed := r.db.Query(columns); !slices.EqualFunc(executed, printed, slices.Equal) {
		t.Errorf("check printed %q, which gives\n%q\nbut run gave\n%q", statements, printed, executed)
	}

	if left := r.checkStatements(); len(left) > 0 {
		t.Errorf("after run, check still prints %q", left)
	}
}
