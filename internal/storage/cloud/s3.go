// Package cloud opens the stores of S3, Google Cloud Storage and Azure. It classifies their errors
// itself, as gocloud reports a missing bucket, a refusal or an unknown host as a missing object.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	gcaws "gocloud.dev/aws"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/blobstore"
)

// Parameters have gocloud's names. It reads the first group, and OpenS3 the second.
var (
	awsParams = []string{"region", "profile", "anonymous", "role", "request_checksum_calculation"}
	s3Params  = []string{"endpoint", "use_path_style", "s3ForcePathStyle", "disable_https", "ssetype", "kmskeyid"}
)

// OpenS3 resolves the endpoint and the AWS credential chain, and returns the store.
func OpenS3(ctx context.Context, loc storage.Location) (storage.Store, error) {
	return OpenS3As(ctx, loc, nil)
}

// OpenS3As is OpenS3 with other credentials than the chain's, unless they are nil. They are asked for at each request.
func OpenS3As(ctx context.Context, loc storage.Location, credentials aws.CredentialsProvider) (storage.Store, error) {
	if err := loc.AllowParams(slices.Concat(s3Params, awsParams)...); err != nil {
		return nil, err
	}

	encryption := types.ServerSideEncryption(loc.Params.Get("ssetype"))
	if encryption != "" && !slices.Contains(encryption.Values(), encryption) {
		return nil, fmt.Errorf("%w: ssetype must be one of %v", storage.ErrBadURL, encryption.Values())
	}

	client, transport, err := newS3Client(ctx, loc, credentials)
	if err != nil {
		return nil, err
	}

	options := s3blob.Options{EncryptionType: encryption, KMSEncryptionID: loc.Params.Get("kmskeyid")}
	bucket, err := s3blob.OpenBucket(ctx, client, loc.Host, &options)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", loc, err)
	}

	uploader := newS3Uploader(client, loc.Host, options)

	return blobstore.New(bucket, loc, blobstore.Provider{
		Explain: explainS3, Upload: uploader.start, Release: transport.CloseIdleConnections,
		CopyOptions: &blob.CopyOptions{BeforeCopy: spellCopySource},
	}), nil
}

// spellCopySource mends gocloud's "+" for a space, which some servers read as a plus sign.
func spellCopySource(as func(any) bool) error {
	var input *s3.CopyObjectInput
	if as(&input) {
		*input.CopySource = strings.ReplaceAll(*input.CopySource, "+", "%20")
	}

	return nil
}

func newS3Client(ctx context.Context, loc storage.Location, credentials aws.CredentialsProvider) (*s3.Client, *http.Transport, error) {
	endpoint, err := s3Endpoint(loc)
	if err != nil {
		return nil, nil, err
	}

	params := maps.Clone(loc.Params)
	maps.DeleteFunc(params, func(name string, _ []string) bool { return !slices.Contains(awsParams, name) })

	config, err := gcaws.V2ConfigFromURLParams(ctx, params)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: load the AWS configuration for %s: %w", storage.ErrBadURL, loc, err)
	}

	base, ok := config.HTTPClient.(*awshttp.BuildableClient)
	if !ok {
		base = awshttp.NewBuildableClient()
	}

	// A transport of our own can be closed; it keeps the SDK's settings, such as AWS_CA_BUNDLE.
	transport := base.GetTransport()
	client := s3.NewFromConfig(config, func(o *s3.Options) {
		o.HTTPClient = &http.Client{
			Transport:     transport,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}

		o.Logger = logging.Nop{}
		o.Region = cmp.Or(o.Region, "us-east-1")

		if credentials != nil {
			o.Credentials = credentials
		}

		if endpoint != "" {
			o.BaseEndpoint = &endpoint
		}

		// Other servers seldom have a host name for each bucket, or take trailing checksums.
		custom := o.BaseEndpoint != nil
		if custom && !loc.Params.Has("request_checksum_calculation") {
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		}

		o.UsePathStyle, err = boolParam(loc, custom, "use_path_style", "s3ForcePathStyle")
	})

	return client, transport, err
}

func s3Endpoint(loc storage.Location) (string, error) {
	plain, err := boolParam(loc, false, "disable_https")
	if err != nil {
		return "", err
	}

	endpoint := loc.Params.Get("endpoint")
	switch {
	case endpoint == "" && plain:
		return "", fmt.Errorf("%w: disable_https needs an endpoint", storage.ErrBadURL)
	case endpoint == "":
		return "", nil
	case strings.Contains(endpoint, "://"):
	case plain:
		endpoint = "http://" + endpoint
	default:
		endpoint = "https://" + endpoint
	}

	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("%w: endpoint must look like https://host:port, with no credentials", storage.ErrBadURL)
	}

	return endpoint, nil
}

// boolParam reads the first of names that is set.
func boolParam(loc storage.Location, fallback bool, names ...string) (bool, error) {
	for _, name := range names {
		if loc.Params.Has(name) {
			value, err := strconv.ParseBool(loc.Params.Get(name))
			if err != nil {
				return false, fmt.Errorf("%w: %s must be true or false", storage.ErrBadURL, name)
			}

			return value, nil
		}
	}

	return fallback, nil
}

func explainS3(e *storage.Error) {
	if errors.Is(e.Cause, errTooLarge) {
		e.Class, e.Remedy = storage.ErrDenied, "lower rotate.max_bytes"
		return
	}

	const keys = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile or role in use"

	answer, ok := errors.AsType[smithy.APIError](e.Cause)
	if !ok {
		e.Remedy = "check that the endpoint is right and can be reached"
		if strings.Contains(e.Cause.Error(), "get identity") {
			e.Remedy = keys
		}

		return
	}

	e.Cause = answer

	switch answer.ErrorCode() {
	case "NoSuchKey", "NotFound":
		e.Class = storage.ErrNotFound
	case "NoSuchBucket":
		e.Class, e.Remedy = storage.ErrDenied, "create the bucket, or correct its name"
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken":
		e.Class, e.Remedy = storage.ErrDenied, keys
	case "AccessDenied", "Forbidden", "Unauthorized", "AllAccessDisabled":
		e.Class = storage.ErrDenied
		e.Remedy = "check the credentials, and allow them s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject and s3:AbortMultipartUpload"
	case "PermanentRedirect", "MovedPermanently", "AuthorizationHeaderMalformed":
		e.Class, e.Remedy = storage.ErrDenied, "add the bucket's region to the URL, as ?region=eu-west-1"
	case "RequestTimeTooSkewed":
		e.Class, e.Remedy = storage.ErrDenied, "correct this host's clock"
	case "InvalidObjectState":
		e.Class, e.Remedy = storage.ErrDenied, "restore the object from its archive tier"
	case "ExpiredToken":
		e.Remedy = "use a role or profile whose credentials renew themselves"
	case "KeyTooLongError":
		e.Class, e.Remedy = storage.ErrBadName, "shorten the path"
	}
}
