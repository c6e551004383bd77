package cloud

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"gocloud.dev/blob/s3blob"

	"github.com/sinkd/sinkd/internal/storage/blobstore"
)

const (
	maxCopySize  = 5 << 30
	abortTimeout = 10 * time.Second
)

var errTooLarge = errors.New("the file is over 5 GiB, which S3 cannot move in one request")

// An s3Uploader writes objects through one reused buffer each. The SDK's transfer manager would
// hold over 25 MiB for each large open file, and leave its parts behind when cancelled.
type s3Uploader struct {
	client     *s3.Client
	bucket     *string
	encryption types.ServerSideEncryption
	kmsKey     *string
	checksum   types.ChecksumAlgorithm
	buffers    sync.Pool
}

func newS3Uploader(client *s3.Client, bucket string, options s3blob.Options) *s3Uploader {
	u := &s3Uploader{client: client, bucket: &bucket, encryption: options.EncryptionType}
	if options.KMSEncryptionID != "" {
		u.kmsKey = &options.KMSEncryptionID
	}

	if client.Options().RequestChecksumCalculation != aws.RequestChecksumCalculationWhenRequired {
		u.checksum = types.ChecksumAlgorithmCrc32
	}

	return u
}

func (u *s3Uploader) start(ctx context.Context, key string) blobstore.Upload {
	upload := &s3Upload{s3Uploader: u, ctx: ctx, key: aws.String(escapeKey(key))}
	if buffer, ok := u.buffers.Get().(*[]byte); ok {
		upload.buffer = *buffer
	}

	return upload
}

// escapeKey spells a key as gocloud does when it reads, copies and deletes it.
func escapeKey(key string) string {
	var escaped strings.Builder
	for i := range len(key) {
		if c := key[i]; c < ' ' || c == '/' && strings.HasSuffix(key[:i], "..") {
			fmt.Fprintf(&escaped, "__%#x__", c)
		} else {
			escaped.WriteByte(c)
		}
	}

	return escaped.String()
}

type s3Upload struct {
	*s3Uploader
	ctx    context.Context
	key    *string
	buffer []byte
	size   int64
	id     *string // of the multipart upload, once the buffer has overflowed
	parts  []types.CompletedPart
	failed bool
}

func (u *s3Upload) Write(p []byte) (int, error) {
	u.size += int64(len(p))
	if u.size > maxCopySize {
		return 0, errTooLarge
	}

	for done := 0; done < len(p); {
		if len(u.buffer) == blobstore.PartSize {
			if err := u.request(u.sendPart); err != nil {
				return done, err
			}
		}

		n := min(len(p)-done, blobstore.PartSize-len(u.buffer))
		if need := len(u.buffer) + n; need > cap(u.buffer) {
			u.buffer = append(make([]byte, 0, min(2*need, blobstore.PartSize)), u.buffer...)
		}

		u.buffer = append(u.buffer, p[done:done+n]...)
		done += n
	}

	return len(p), nil
}

func (u *s3Upload) request(send func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(u.ctx, blobstore.RequestTimeout)
	defer cancel()

	err := send(ctx)
	u.failed = u.failed || err != nil

	return err
}

func (u *s3Upload) sendPart(ctx context.Context) error {
	if u.id == nil {
		created, err := u.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
			Bucket: u.bucket, Key: u.key, ContentType: aws.String(blobstore.ContentType),
			ServerSideEncryption: u.encryption, SSEKMSKeyId: u.kmsKey, ChecksumAlgorithm: u.checksum,
		})
		if err != nil {
			return err
		}

		u.id = created.UploadId
	}

	number := aws.Int32(int32(len(u.parts) + 1)) // maxCopySize allows 1,024 parts
	part, err := u.client.UploadPart(ctx, &s3.UploadPartInput{
		Bucket: u.bucket, Key: u.key, UploadId: u.id, PartNumber: number,
		Body: bytes.NewReader(u.buffer), ChecksumAlgorithm: u.checksum,
	})
	if err != nil {
		return err
	}

	u.parts = append(u.parts, types.CompletedPart{PartNumber: number, ETag: part.ETag, ChecksumCRC32: part.ChecksumCRC32})
	u.buffer = u.buffer[:0]

	return nil
}

func (u *s3Upload) finish(ctx context.Context) error {
	if u.id == nil {
		_, err := u.client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: u.bucket, Key: u.key, ContentType: aws.String(blobstore.ContentType),
			ServerSideEncryption: u.encryption, SSEKMSKeyId: u.kmsKey, Body: bytes.NewReader(u.buffer),
		})

		return err
	}

	if err := u.sendPart(ctx); err != nil {
		return err
	}

	_, err := u.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: u.bucket, Key: u.key, UploadId: u.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: u.parts},
	})
	if err == nil {
		u.id = nil
	}

	return err
}

func (u *s3Upload) Close() error {
	defer u.Abort()

	return u.request(u.finish)
}

func (u *s3Upload) Abort() {
	if u.id != nil {
		// Parts are billed until aborted, so this runs even when the caller has given up.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), abortTimeout)
		defer cancel()

		_, _ = u.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: u.bucket, Key: u.key, UploadId: u.id})
	}

	// After a failure the HTTP transport may still be reading the buffer.
	if !u.failed {
		u.buffers.Put(new(u.buffer[:0]))
	}

	u.id, u.buffer = nil, nil
}
