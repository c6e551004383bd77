package listing

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/storage"
)

// Options choose files. The zero value chooses all but sinkd's own.
type Options struct {
	// Globs keep a file that matches any of them. One with no slash is matched against the file's
	// name; any other against its whole path, where ** stands for any number of folders.
	Globs []string
	// Partitions are key=value, the value being unescaped, and exact or a glob. A file needs a
	// folder for every key, with any of that key's values.
	Partitions []string
	// A file is kept if modified at or after ModifiedAfter, and before ModifiedBefore.
	ModifiedAfter, ModifiedBefore time.Time
	// Hidden keeps what is in _sinkd folders, and temporary files.
	Hidden bool
}

// A Filter is Options, checked and compiled. The zero value is that of the zero Options.
type Filter struct {
	globs         [][]string // each split into path parts
	partitions    map[string][]string
	after, before time.Time
	hidden        bool
}

// NewFilter compiles options.
func NewFilter(options Options) (Filter, error) {
	f := Filter{after: options.ModifiedAfter, before: options.ModifiedBefore, hidden: options.Hidden, partitions: map[string][]string{}}
	for _, glob := range options.Globs {
		parts := strings.Split(strings.TrimPrefix(glob, "/"), "/")
		for _, part := range parts {
			if _, err := path.Match(part, ""); err != nil || part == "" {
				return Filter{}, fmt.Errorf("bad glob %q: write one such as *.parquet or dt=2026-*/**", glob)
			}
		}

		if !strings.Contains(glob, "/") {
			parts = []string{"**", glob}
		}

		f.globs = append(f.globs, parts)
	}

	for _, partition := range options.Partitions {
		key, value, ok := strings.Cut(partition, "=")
		if !ok || key == "" || strings.ContainsAny(key[len(key)-1:], "<>!") {
			return Filter{}, fmt.Errorf("bad partition %q: write key=value, such as dt=2026-01-31 or dt=2026-01-*", partition)
		}

		f.partitions[key] = append(f.partitions[key], value)
	}

	if !f.after.IsZero() && !f.before.IsZero() && !f.after.Before(f.before) {
		return Filter{}, fmt.Errorf("no file is modified after %s and before %s: swap the two times",
			f.after.Format(time.RFC3339), f.before.Format(time.RFC3339))
	}

	return f, nil
}

// ParseTime reads a time, a date (UTC unless it names a zone), or an age such as 90m before now.
func ParseTime(text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}

	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}

	return time.Time{}, fmt.Errorf("bad time %q: write 2026-01-31, 2026-01-31T12:00:00Z, or an age such as 24h", text)
}

// A verdict is what a filter makes of a folder, worked out once for all its files.
type verdict struct {
	excluded  bool     // nothing in or under it can match
	prunable  bool     // some folder under it may be excluded
	keepFiles bool     // its partitions are those asked for
	names     []string // what remains of the globs for a file directly in it
}

func (f *Filter) judge(dir string) verdict {
	if !f.hidden && storage.InMetaDir(dir) {
		return verdict{excluded: true}
	}

	var parts []string
	if dir != "" {
		parts = strings.Split(dir, "/")
	}

	v := verdict{keepFiles: true}
	for key, values := range f.partitions {
		found := false
		for _, part := range parts {
			if k, value, ok := strings.Cut(part, "="); ok && Unescape(k) == key {
				found = matchesValue(values, Unescape(value))
				if !found {
					return verdict{excluded: true}
				}
			}
		}

		if !found {
			v.keepFiles, v.prunable = false, true
		}
	}

	if len(f.globs) == 0 {
		return v
	}

	alive, anyDepth := false, false
	for _, glob := range f.globs {
		for _, at := range positions(glob, parts) {
			alive = true
			anyDepth = anyDepth || glob[at] == "**"

			if at == len(glob)-1 {
				v.names = append(v.names, glob[at])
			}
		}
	}

	v.excluded = !alive
	v.prunable = v.prunable || !anyDepth

	return v
}

// positions returns the parts of glob that could come next once the folders are matched.
func positions(glob, folders []string) []int {
	add := func(set []int, at int) []int {
		for ; at < len(glob) && !slices.Contains(set, at); at++ {
			set = append(set, at)
			if glob[at] != "**" {
				break
			}
		}

		return set
	}

	set := add(nil, 0)
	for _, folder := range folders {
		var next []int
		for _, at := range set {
			if glob[at] == "**" {
				next = add(next, at)
			} else if matches(glob[at], folder) {
				next = add(next, at+1)
			}
		}

		set = next
	}

	return set
}

func (f *Filter) keeps(v verdict, name string, modified time.Time) bool {
	switch {
	case !v.keepFiles,
		!f.hidden && storage.IsTemp(name),
		!f.after.IsZero() && modified.Before(f.after),
		!f.before.IsZero() && !modified.Before(f.before):
		return false
	}

	return len(f.globs) == 0 || slices.ContainsFunc(v.names, func(glob string) bool { return matches(glob, name) })
}

func matches(glob, text string) bool {
	ok, _ := path.Match(glob, text)
	return ok
}

func matchesValue(wanted []string, value string) bool {
	// In a value a slash is an ordinary character, which * must match.
	flat := func(text string) string { return strings.ReplaceAll(text, "/", "\x00") }
	return slices.ContainsFunc(wanted, func(want string) bool { return want == value || matches(flat(want), flat(value)) })
}

// Unescape undoes Hive's escaping. Text that some other writer left unescaped is kept.
func Unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}

	return text
}
