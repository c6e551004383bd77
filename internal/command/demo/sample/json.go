package sample

import (
	"encoding/hex"
	"strconv"
	"time"
)

// OrderField is one member of an order's JSON object.
type OrderField struct {
	Name string
	// AppendValue appends the member's value as JSON.
	AppendValue func(dst []byte, o *Order) []byte
}

// OrderFields lists the members in the order of OrderColumns.
var OrderFields = [...]OrderField{
	{"id", func(b []byte, o *Order) []byte { return strconv.AppendUint(b, o.ID, 10) }},
	{"customer_id", func(b []byte, o *Order) []byte { return strconv.AppendUint(b, uint64(o.CustomerID), 10) }},
	{"sku", func(b []byte, o *Order) []byte { return appendString(b, o.SKU) }},
	{"title", func(b []byte, o *Order) []byte { return appendString(b, o.Title) }},
	{"status", func(b []byte, o *Order) []byte { return appendString(b, o.Status) }},
	{"country", func(b []byte, o *Order) []byte { return appendString(b, o.Country) }},
	{"qty", func(b []byte, o *Order) []byte { return strconv.AppendInt(b, int64(o.Qty), 10) }},
	{"price", appendPrice},
	{"discount", func(b []byte, o *Order) []byte { return strconv.AppendFloat(b, o.Discount, 'f', -1, 64) }},
	{"is_gift", func(b []byte, o *Order) []byte { return strconv.AppendBool(b, o.IsGift) }},
	{"note", appendNote},
	{"order_uuid", appendUUID},
	{"created_at", func(b []byte, o *Order) []byte { return appendTime(b, o.CreatedAt, "2006-01-02T15:04:05.000000Z") }},
	{"updated_at", func(b []byte, o *Order) []byte { return appendTime(b, o.UpdatedAt, "2006-01-02T15:04:05.000Z") }},
	{"ship_date", func(b []byte, o *Order) []byte { return appendTime(b, o.ShipDate, time.DateOnly) }},
	{"tags", appendTags},
	{"warehouse", func(b []byte, o *Order) []byte { return strconv.AppendInt(b, int64(o.Warehouse), 10) }},
}

// AppendJSON appends the order as one JSON object.
func (o *Order) AppendJSON(dst []byte) []byte { return o.AppendFields(dst, OrderFields[:]) }

// AppendFields appends a JSON object of just those members, in that order.
func (o *Order) AppendFields(dst []byte, fields []OrderField) []byte {
	dst = append(dst, '{')
	for i, field := range fields {
		if i > 0 {
			dst = append(dst, ',')
		}

		dst = append(append(append(dst, '"'), field.Name...), '"', ':')
		dst = field.AppendValue(dst, o)
	}

	return append(dst, '}')
}

func appendPrice(b []byte, o *Order) []byte {
	return append(strconv.AppendInt(b, o.PriceCents/100, 10), '.', byte('0'+o.PriceCents/10%10), byte('0'+o.PriceCents%10))
}

func appendNote(b []byte, o *Order) []byte {
	if o.Note == nil {
		return append(b, "null"...)
	}

	return appendString(b, *o.Note)
}

func appendUUID(b []byte, o *Order) []byte {
	return append(append(append(b, '"'), o.UUID.String()...), '"')
}

func appendTime(b []byte, t time.Time, layout string) []byte {
	return append(t.AppendFormat(append(b, '"'), layout), '"')
}

func appendTags(b []byte, o *Order) []byte {
	b = append(b, '[')
	for i, tag := range o.Tags {
		if i > 0 {
			b = append(b, ',')
		}

		b = appendString(b, tag)
	}

	return append(b, ']')
}

func appendString(b []byte, s string) []byte {
	b = append(b, '"')
	for i := range len(s) {
		switch c := s[i]; {
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		case c == '\n':
			b = append(b, `\n`...)
		case c == '\t':
			b = append(b, `\t`...)
		case c < ' ':
			b = hex.AppendEncode(append(b, `\u00`...), []byte{c})
		default:
			b = append(b, c)
		}
	}

	return append(b, '"')
}
