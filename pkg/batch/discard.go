package batch

// Discard takes any value and stores nothing. A format may skip a value that
// is bound to it, as long as it still checks that the value is well formed.
var Discard Appender = &discard{}

type discard struct{ Refuser }

func (*discard) Null() error                             { return nil }
func (*discard) Bool(bool) error                         { return nil }
func (*discard) Int(int64) error                         { return nil }
func (*discard) Float(float64, int) error                { return nil }
func (*discard) Decimal(int64, int) error                { return nil }
func (*discard) Number([]byte) error                     { return nil }
func (*discard) Text([]byte) error                       { return nil }
func (*discard) Bytes([]byte) error                      { return nil }
func (*discard) Time(int64, Unit) error                  { return nil }
func (*discard) Clock(int64, Unit) error                 { return nil }
func (*discard) JSON([]byte) error                       { return nil }
func (*discard) BeginList() error                        { return nil }
func (d *discard) Element() (Appender, error)            { return d, nil }
func (*discard) EndList() error                          { return nil }
func (*discard) BeginObject() error                      { return nil }
func (d *discard) Member([]byte) (Appender, bool, error) { return d, true, nil }
func (*discard) EndObject() error                        { return nil }
