package cdc

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

func (r *rig) verify() {
	r.t.Helper()

	p := harness.StartSinkd(r.t, "verify", "-c", r.config())
	if status := p.Wait(); status != 0 {
		r.t.Errorf("verify: exit status %d\n%s%s", status, p.Stdout(), p.Logs())
	}
}

// expectNoSecret looks at every row that was written, also those that FINAL would hide.
func (r *rig) expectNoSecret() {
	r.t.Helper()
	r.expect("SELECT count() FROM t WHERE position(formatRow('TSV', *), 'SECRET') > 0", "0")
}

func user(op string, at, id int, plan, email string) event {
	return change(op, at, fmt.Sprintf(`{"id":%d,"plan":%q,"email":%q}`, id, plan, email))
}

const maskUsers = `transform: {where: "plan != 'test'", set: {email: "lower(substring(email, 7))", size: length(email)}}`

func TestATransformInAMirror(t *testing.T) {
	for name, form := range map[string]func(event) event{
		"bare":  func(e event) event { return e },
		"typed": func(e event) event { return e.typed("plan string", "email string") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, maskUsers)
			send := func(events ...event) {
				for _, e := range events {
					r.send(form(e))
				}

				r.run(0)
			}

			send(user("r", 1, 1, "test", "SECRET-A"), user("c", 2, 2, "test", "SECRET-B"), user("c", 3, 3, "pro", "SECRET-C"),
				user("c", 4, 4, "pro", "SECRET-D"), user("c", 5, 5, "pro", "SECRET-EE"), user("c", 6, 6, "pro", "SECRET-F"),
				user("c", 7, 7, "pro", "SECRET-GGG"))

			send(user("u", 11, 2, "pro", "SECRET-B"), user("u", 12, 3, "test", "SECRET-C"), user("d", 13, 4, "pro", "SECRET-D"),
				user("u", 14, 5, "max", placeholder), user("u", 15, 6, "test", placeholder),
				user("d", 16, 7, "", "").with("__debezium.newkey"), user("c", 16, 8, "pro", placeholder))

			r.expect("SELECT id, plan, email, size FROM t FINAL ORDER BY id", "2|pro|-b|8", "5|max|-ee|9", "8|pro|-ggg|10")
			r.expect("SELECT count() FROM t WHERE plan = 'test'", "0")
			r.expectNoSecret()
			r.verify()

			send(event{op: "t", at: 20}, user("c", 21, 9, "pro", "SECRET-I"))
			r.expect("SELECT id, email FROM t FINAL", "9|-i")
			r.verify()
		})
	}
}

func TestATransformThatNeedsAnUnchangedValueRefusesTheChange(t *testing.T) {
	const transform = `transform: {where: "plan != 'test'", parse_json: [doc], set: {label: "concat(plan, email)"}}`

	r := newRig(t, 1, transform, "dead_letter: {topic: dead}")
	r.kafka.CreateTopic("dead", 1)

	row := func(op string, at, id int, plan, email, doc string) event {
		return change(op, at, fmt.Sprintf(`{"id":%d,"plan":%q,"email":%q,"doc":%q}`, id, plan, email, doc))
	}

	r.send(row("c", 1, 1, "a", "b", `{"n":1}`), row("u", 2, 1, "c", "d", placeholder), row("u", 3, 1, "e", placeholder, "{}"),
		row("u", 4, 1, placeholder, "f", "{}"), row("c", 5, 2, "test", "g", "{}"), row("u", 6, 2, "h", "i", placeholder))
	r.run(0)
	r.expect("SELECT id, label, doc.n FROM t FINAL", "1|cd|1")

	reasons := fmt.Sprint(r.deadLetters())
	for _, want := range []string{"set label: it needs email", "where: it needs plan", "its earlier value is not in the table"} {
		if !strings.Contains(reasons, want) {
			t.Errorf("no dead letter says %q: %s", want, reasons)
		}
	}
}

func TestATransformMayNotChangeAMirrorsKey(t *testing.T) {
	r := newRig(t, 1, `transform: {set: {id: id + 1}}`)
	r.send(user("c", 1, 1, "pro", "a"))

	r.start().WaitLog(t, "the transform changes id")
}

func TestATransformInAHistory(t *testing.T) {
	r := newRig(t, 1, "mode: history",
		`transform: {explode: tags, where: "plan != 'test'", set: {id: id * 10, email: "lower(substring(email, 7))", size: length(email)}}`)

	r.send(change("c", 1, `{"id":1,"plan":"pro","email":"SECRET-A","tags":["x","y"]}`), user("c", 2, 2, "test", "SECRET-B"),
		user("u", 3, 1, "max", placeholder), user("d", 4, 1, "max", "SECRET-A"),
		change("d", 5, `{"id":3}`), user("d", 6, 2, "test", "SECRET-B"), user("d", 7, 4, "test", "SECRET-D").fromMySQL())

	r.run(0)

	r.expect("SELECT _op, id, ifNull(plan, ''), ifNull(email, ''), ifNull(tags, ''), _unchanged FROM t ORDER BY _version",
		"c|10|pro|-a|x|[]", "c|10|pro|-a|y|[]", "u|10|max|||['email','size']", "d|10|max|-a||[]", "d|30||||[]", "d|20||||[]")
	r.expectNoSecret()
	r.verify()
}
