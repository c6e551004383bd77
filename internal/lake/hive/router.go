package hive

import (
	"bytes"
	"strings"
	"time"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

const (
	// maxSegmentBytes is what file systems allow.
	maxSegmentBytes = 255
	// maxFolderBytes leaves room, in S3's keys of 1,024 bytes, for the table's path and the file's name.
	maxFolderBytes = 640
	// entryBytes is roughly what a folder costs besides its text.
	entryBytes = 80
)

// A Router numbers folders from 0 as rows name them. It is not safe for concurrent use.
type Router struct {
	sources []source
	times   [][]int64 // by source

	numbers        map[string]int32
	folders        []string
	memory         int
	identity, last []byte
	routes         []int32
}

// NewRouter takes the zone of text times that name none. Folders are always in UTC.
func NewRouter(keys []Key, columns []schema.Field, zone *time.Location) *Router {
	r := &Router{numbers: map[string]int32{}, times: make([][]int64, len(keys))}
	for _, key := range keys {
		r.sources = append(r.sources, newSource(key, columns, zone))
	}

	return r
}

// Unmatched returns the keys whose column is missing or nested, and so sends all rows to Default.
func (r *Router) Unmatched() (keys []Key) {
	for i := range r.sources {
		if s := &r.sources[i]; len(s.path) == 0 && s.role == "" {
			keys = append(keys, s.Key)
		}
	}

	return keys
}

// Route returns the number of each row's folder, valid until the next call.
func (r *Router) Route(rows batch.Rows) []int32 {
	for i := range r.sources {
		s := &r.sources[i]
		s.bind(rows.Batch)

		if s.period != nil {
			r.times[i] = s.appendTimes(r.times[i][:0], rows)
		}
	}

	r.routes = r.routes[:0]
	var number int32
	for nth := range rows.Len() {
		r.identity, r.last = r.last[:0], r.identity
		for i := range r.sources {
			r.identity = r.sources[i].appendIdentity(r.identity, rows.Batch, rows.From+nth, r.times[i], nth)
		}

		if nth == 0 || !bytes.Equal(r.identity, r.last) {
			var known bool
			number, known = r.numbers[string(r.identity)]
			if !known {
				number = r.add(rows, nth)
			}
		}

		r.routes = append(r.routes, number)
	}

	return r.routes
}

func (r *Router) add(rows batch.Rows, nth int) int32 {
	segments := make([]string, len(r.sources))
	for i := range r.sources {
		s := &r.sources[i]
		limit := min(maxSegmentBytes, maxFolderBytes/len(r.sources)) - len(s.Name) - 1
		segments[i] = s.Name + "=" + Segment(s.spell(rows.Batch, rows.From+nth, r.times[i], nth), limit)
	}

	number, folder := int32(len(r.folders)), strings.Join(segments, "/")
	r.numbers[string(r.identity)] = number
	r.folders = append(r.folders, folder)
	r.memory += len(r.identity) + len(folder) + entryBytes

	return number
}

// Folder returns the path of a folder that Route has numbered.
func (r *Router) Folder(number int) string { return r.folders[number] }

// Memory returns the bytes that the folders' names hold.
func (r *Router) Memory() int { return r.memory }

// Reset forgets every folder.
func (r *Router) Reset() {
	clear(r.numbers)
	clear(r.folders)
	r.folders, r.memory = r.folders[:0], 0

	for i := range r.sources {
		r.sources[i].column = nil
	}
}
