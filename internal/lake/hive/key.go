// Package hive sends rows to folders named key=value.
package hive

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A Key is one level of folders.
type Key struct {
	Name, Column string
	// period is nil for a key that is the column's own value.
	period *period
}

// A period is a function that cuts times down. Each value names its period in full, so that it sorts and stands alone.
type period struct {
	layout string
	// number is the same for all the times of one period.
	number func(time.Time) int64
}

var periods = map[string]*period{
	"year":  {"2006", func(t time.Time) int64 { return int64(t.Year()) }},
	"month": {"2006-01", func(t time.Time) int64 { year, month, _ := t.Date(); return int64(year)*12 + int64(month) }},
	"day":   {time.DateOnly, func(t time.Time) int64 { return (t.Unix() - startOfYear1) / 86400 }},
	"hour":  {"2006-01-02-15", func(t time.Time) int64 { return (t.Unix() - startOfYear1) / 3600 }},
}

const (
	startOfYear1 = -62135596800
	endOf9999    = 253402300799
	maxKeys      = 8
	maxNameBytes = 48
)

var keySyntax = regexp.MustCompile(`^\s*(?:([^=()]+?)\s*=\s*)?(?:(\w+)\s*\(\s*([^=()\s][^=()]*?)\s*\)|([^=()\s][^=()]*?))\s*$`)

// ParseKeys reads the entries of partition_by.
func ParseKeys(entries []string) ([]Key, error) {
	if len(entries) > maxKeys {
		return nil, fmt.Errorf("partition_by has %d entries; keep to %d", len(entries), maxKeys)
	}

	var keys []Key
	for _, entry := range entries {
		key, err := parseKey(entry)
		if err == nil && slices.ContainsFunc(keys, func(k Key) bool { return strings.EqualFold(k.Name, key.Name) }) {
			err = fmt.Errorf("an earlier entry is also named %s; rename one, as in other=%s", key.Name, key.Column)
		}

		if err != nil {
			return nil, fmt.Errorf("partition_by %q: %w", entry, err)
		}

		keys = append(keys, key)
	}

	return keys, nil
}

func parseKey(entry string) (Key, error) {
	match := keySyntax.FindStringSubmatch(entry)
	if match == nil {
		return Key{}, errors.New("write a column, name=column or name=function(column), such as dt=day(created_at)")
	}

	name, function, key := match[1], match[2], Key{Column: match[3] + match[4]}

	// Readers skip folders that start with these.
	const hidden = "_."

	key.Name = strings.TrimLeft(key.Column, hidden)
	if function != "" {
		key.period = periods[strings.ToLower(function)]
		if key.period == nil {
			return Key{}, fmt.Errorf("unknown function %s; use year, month, day or hour", function)
		}

		key.Name += "_" + strings.ToLower(function)
	}

	if name != "" {
		key.Name = name
	}

	switch {
	case key.Name == "" || strings.ContainsAny(key.Name[:1], hidden):
		return Key{}, fmt.Errorf("readers skip folders that start with _ or a dot; choose another name than %q", key.Name)
	case len(key.Name) > maxNameBytes || string(appendEscaped(nil, []byte(key.Name))) != key.Name:
		return Key{}, fmt.Errorf("%q cannot name a folder; give a short name of letters and digits, as in name=%s", key.Name, key.Column)
	case key.period != nil && strings.EqualFold(key.Name, key.Column):
		return Key{}, fmt.Errorf("the folder would hide the column %s from readers; choose another name", key.Column)
	}

	return key, nil
}
