package harness

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
)

const s3Image = "chrislusf/seaweedfs:4.18"

// The only account that the S3 server accepts.
const (
	S3AccessKey = "sinkd-test"
	S3SecretKey = "s3-test-secret"
	S3Region    = "us-east-1"
)

const s3Identities = `{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List", "Tagging"],
"credentials": [{"accessKey": "` + S3AccessKey + `", "secretKey": "` + S3SecretKey + `"}]}]}`

// S3Server is SeaweedFS with its S3 gateway. It wants path-style requests.
type S3Server struct {
	*Service
	// Addr is the gateway's host:port, and Endpoint its URL.
	Addr, Endpoint string
}

var sharedS3 = shared(NewS3)

// S3 returns the shared server.
func S3(t testing.TB) *S3Server {
	t.Helper()

	server, err := sharedS3()
	Must(t, err)

	return server
}

// StartS3 starts a server that ends with the test.
func StartS3(t testing.TB) *S3Server {
	t.Helper()

	server, err := NewS3()
	Must(t, err)
	closeWithTest(t, "SeaweedFS", server)

	return server
}

// NewS3 starts a server that the caller must Close.
func NewS3() (*S3Server, error) {
	server := &S3Server{}
	return server, launch("s3", func(s *Service) error {
		server.Service = s
		s.ready = server.storesObjects

		args, err := server.arguments()
		if err != nil {
			return err
		}

		weed, err := s.chooseProgram(func() (program, error) {
			path, err := FindTool("weed")
			return localProgram(path), err
		}, s3Image, "weed")
		if err != nil {
			return err
		}

		s.stopSignal = s.killSignal // a graceful stop waits 30 seconds for the server's connections to itself
		s.command = func() *exec.Cmd {
			return weed([]string{"WEED_MASTER_VOLUME_GROWTH_COPY_1=1"}, args...) // one volume a bucket, not seven
		}

		return s.write("identities.json", s3Identities)
	})
}

func (s *S3Server) arguments() ([]string, error) {
	args := []string{
		"-logtostderr", "server", "-dir=" + s.Dir, "-ip=" + loopback, "-ip.bind=" + loopback, "-master.telemetry=false",
		"-master.volumeSizeLimitMB=1024", "-master.peers=none",
		"-volume.max=1000", "-volume.preStopSeconds=0", "-volume.minFreeSpace=0", "-filer.localSocket=" + s.path("filer.sock"),
		"-s3", "-s3.ip.bind=" + loopback, "-s3.config=" + s.path("identities.json"), "-s3.port.iceberg=0", "-s3.localSocket=" + s.path("s3.sock"),
	}

	for _, part := range []string{"master", "volume", "filer", "s3"} {
		var port, grpcPort int
		if err := reservePorts(&port, &grpcPort); err != nil {
			return nil, err
		}

		args = append(args, fmt.Sprintf("-%s.port=%d", part, port), fmt.Sprintf("-%s.port.grpc=%d", part, grpcPort))
		s.strays = append(s.strays, fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, grpcPort))

		if part == "s3" {
			s.Addr, s.Endpoint = address(port), "http://"+address(port)
		}
	}

	return args, nil
}

// storesObjects writes to two buckets. For 15 seconds after its start SeaweedFS holds back every write
// but the one that makes its first volume, and no test should take that for a stall of its own.
func (s *S3Server) storesObjects() error {
	for _, bucket := range []string{"probe-1", "probe-2"} {
		if _, err := s.Request(http.MethodHead, "/"+bucket, ""); err != nil {
			if err := s.CreateBucket(bucket); err != nil {
				return err
			}
		}

		if _, err := s.Request(http.MethodPut, "/"+bucket+"/object", "probe"); err != nil {
			return err
		}
	}

	return nil
}

// Request sends a signed request for a path such as /bucket/key, and returns the reply's body.
func (s *S3Server) Request(method, path, body string) (string, error) {
	request, err := http.NewRequest(method, s.Endpoint+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}

	request.URL.RawPath = httpbinding.EscapePath(request.URL.Path, false)
	const unsigned = "UNSIGNED-PAYLOAD"

	request.Header.Set("X-Amz-Content-Sha256", unsigned)
	credentials := aws.Credentials{AccessKeyID: S3AccessKey, SecretAccessKey: S3SecretKey}

	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	if err := signer.SignHTTP(context.Background(), credentials, request, unsigned, "s3", S3Region, time.Now()); err != nil {
		return "", err
	}

	return send(request)
}

// CreateBucket creates the named bucket.
func (s *S3Server) CreateBucket(name string) error {
	_, err := s.Request(http.MethodPut, "/"+name, "")
	return err
}

// Bucket creates a bucket with a fresh name.
func (s *S3Server) Bucket(t testing.TB) string {
	t.Helper()

	name := strings.ReplaceAll(UniqueName("bucket"), "_", "-")
	Must(t, s.CreateBucket(name))

	return name
}

// URL addresses a bucket, or a folder such as bucket/orders, with gocloud.dev's parameters for this server.
func (s *S3Server) URL(path string) string {
	return "s3://" + path + "?" + url.Values{"endpoint": {s.Endpoint}, "region": {S3Region}, "use_path_style": {"true"}}.Encode()
}

// Env returns the variables, as NAME=value, that confine an AWS SDK to this server and its account.
func (s *S3Server) Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + S3AccessKey, "AWS_SECRET_ACCESS_KEY=" + S3SecretKey, "AWS_SESSION_TOKEN=", "AWS_PROFILE=",
		"AWS_REGION=" + S3Region, "AWS_ENDPOINT_URL=" + s.Endpoint, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// Setenv sets NAME=value variables, such as a server's Env, until the test ends.
func Setenv(t testing.TB, variables []string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}
