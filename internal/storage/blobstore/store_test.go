package blobstore

import (
	"fmt"
	"io"
	"net/url"
	"testing"

	"gocloud.dev/blob/memblob"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/storagetest"
)

var lake = storage.Location{Scheme: "mem", Host: "bucket", Path: "lake"}

func TestMemoryStore(t *testing.T) {
	for _, streamed := range []bool{false, true} {
		t.Run(fmt.Sprint("StreamCopies=", streamed), func(t *testing.T) {
			storagetest.RunSuite(t, func(*testing.T) storage.Store {
				return New(memblob.OpenBucket(nil), lake, Provider{StreamCopies: streamed})
			})
		})
	}
}

func TestListingPagesAndSkipsKeysThatAreNoFiles(t *testing.T) {
	bucket := memblob.OpenBucket(nil)
	s := New(bucket, lake, Provider{})
	defer s.Close()

	for _, key := range []string{"lake/", "lake/dir/", "lake//odd", "lake2/other"} {
		if err := bucket.WriteAll(t.Context(), key, nil, nil); err != nil {
			t.Fatal(err)
		}
	}

	var names []string
	for i := range pageSize + 1 {
		names = append(names, fmt.Sprint("dir/", i))
	}

	storagetest.Put(t, s, names...)
	storagetest.WantOnly(t, s, names...)

	if got := storagetest.Names(t, s, "", storage.Shallow); len(got) != 1 || got[0] != "dir/" {
		t.Errorf("the top holds %q", got)
	}
}

func TestErrorsDropSignedQueries(t *testing.T) {
	cause := &url.Error{Op: "Put", URL: "https://127.0.0.1/c/f?sv=1&sig=SECRET", Err: io.ErrClosedPipe}
	err := (&store{url: "mem://c"}).fail(storage.OpWrite, "f", cause)
	if want := `write mem://c/f: Put "https://127.0.0.1/c/f": ` + io.ErrClosedPipe.Error(); err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
}
