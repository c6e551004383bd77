package logical

import "github.com/sinkd/sinkd/pkg/batch"

// Refuser is a batch.Refuser that quotes no value, as a format reads values before a transform can mask them.
type Refuser struct{ batch.Refuser }

// NewRefuser takes what completes "... does not fit ".
func NewRefuser(field, holds string) Refuser {
	return Refuser{batch.Refuser{Column: field, Holds: holds}}
}

func (r *Refuser) refuseKind(kind string) error {
	return refuse(r.Column, "%s does not fit %s", kind, r.Holds)
}

// Bool refuses.
func (r *Refuser) Bool(bool) error { return r.refuseKind("a boolean") }

// Int refuses.
func (r *Refuser) Int(int64) error { return r.refuseKind("a number") }

// Float refuses.
func (r *Refuser) Float(float64, int) error { return r.refuseKind("a number") }

// Decimal refuses.
func (r *Refuser) Decimal(int64, int) error { return r.refuseKind("a number") }

// Number refuses.
func (r *Refuser) Number([]byte) error { return r.refuseKind("a number") }

// Text refuses.
func (r *Refuser) Text([]byte) error { return r.refuseKind("text") }
