package cloud

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"gocloud.dev/blob/azureblob"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/blobstore"
)

const azureKeys = "AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN or AZURE_STORAGE_CONNECTION_STRING"

// OpenAzure resolves the account and its credentials from the environment, and returns the store.
func OpenAzure(ctx context.Context, loc storage.Location) (storage.Store, error) {
	if err := loc.AllowParams("storage_account", "domain", "protocol", "localemu"); err != nil {
		return nil, err
	}

	opener := azureblob.URLOpener{MakeClient: azureblob.NewDefaultClient, ServiceURLOptions: *azureblob.NewDefaultServiceURLOptions()}
	bucket, err := opener.OpenBucketURL(ctx, &url.URL{Scheme: loc.Scheme, Host: loc.Host, RawQuery: loc.Params.Encode()})
	if err != nil {
		if bad, ok := errors.AsType[*url.Error](err); ok {
			err = bad.Err // without the URL, which may hold a signature
		}

		return nil, fmt.Errorf("%w: open %s: %w; check AZURE_STORAGE_ACCOUNT, and %s", storage.ErrBadURL, loc, err, azureKeys)
	}

	// Azure's own copy runs in the background, with an empty blob at the destination meanwhile.
	return blobstore.New(bucket, loc, blobstore.Provider{Explain: explainAzure, StreamCopies: true}), nil
}

func explainAzure(e *storage.Error) {
	answer, ok := errors.AsType[*azcore.ResponseError](e.Cause)
	if !ok {
		e.Remedy = "check the account's name and credentials, and that it can be reached"
		return
	}

	// The SDK's text is a dump of the response, which can quote the signed string.
	e.Cause = fmt.Errorf("HTTP %d %s", answer.StatusCode, answer.ErrorCode)

	switch {
	case answer.ErrorCode == "ContainerNotFound":
		e.Class, e.Remedy = storage.ErrDenied, "create the container, or correct its name"
	case answer.StatusCode == http.StatusNotFound:
		e.Class = storage.ErrNotFound
	case answer.StatusCode == http.StatusUnauthorized, answer.StatusCode == http.StatusForbidden:
		e.Class, e.Remedy = storage.ErrDenied, "check "+azureKeys+", or grant the role Storage Blob Data Contributor"
	}
}
