package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/sinkd/sinkd/internal/config"
)

// credentialTimeout bounds a call for credentials, which franz-go makes with no deadline.
const credentialTimeout = 30 * time.Second

func newMechanism(cfg config.SASL) (sasl.Mechanism, error) {
	scramAuth := func(context.Context) (scram.Auth, error) {
		password, err := readSecret(cfg.Password, cfg.PasswordFile, "password")
		return scram.Auth{User: cfg.Username, Pass: password}, err
	}

	switch cfg.Mechanism {
	case config.MechanismPlain:
		return plain.Plain(func(context.Context) (plain.Auth, error) {
			password, err := readSecret(cfg.Password, cfg.PasswordFile, "password")
			return plain.Auth{User: cfg.Username, Pass: password}, err
		}), nil
	case config.MechanismScramSHA256:
		return scram.Sha256(scramAuth), nil
	case config.MechanismScramSHA512:
		return scram.Sha512(scramAuth), nil
	case config.MechanismOAuthBearer:
		tokens := &tokenSource{cfg: cfg}
		return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := tokens.get(ctx)
			return oauth.Auth{Token: token, Extensions: cfg.Extensions}, err
		}), nil
	case config.MechanismAWSMSKIAM:
		return newMSKIAM()
	}

	return nil, fmt.Errorf("unknown mechanism %q", cfg.Mechanism)
}

func readSecret(secret config.Secret, file, key string) (string, error) {
	value, err := secret.OrFile(file)
	if err == nil && value == "" {
		err = fmt.Errorf("the %s is empty", key)
	}

	if err != nil {
		return "", &explainedError{err, "check kafka.sasl." + key + "_file"}
	}

	return value, nil
}

// tokenSource gives OAUTHBEARER tokens. One from an endpoint serves every connection for half its
// life, because the broker ends a session when its token does.
type tokenSource struct {
	cfg config.SASL

	mu      sync.Mutex
	token   string
	renewAt time.Time
}

func (s *tokenSource) get(ctx context.Context) (string, error) {
	if s.cfg.TokenURL == "" {
		return readSecret(s.cfg.Token, s.cfg.TokenFile, "token")
	}

	s.mu.Lock()
	defer s.mu.Unlock()

	if time.Now().Before(s.renewAt) {
		return s.token, nil
	}

	secret, err := readSecret(s.cfg.ClientSecret, s.cfg.ClientSecretFile, "client_secret")
	if err != nil {
		return "", err
	}

	ctx, cancel := context.WithTimeout(ctx, credentialTimeout)
	defer cancel()

	client := clientcredentials.Config{ClientID: s.cfg.ClientID, ClientSecret: secret, TokenURL: s.cfg.TokenURL.Reveal(), Scopes: s.cfg.Scopes}
	token, err := client.Token(ctx)
	if err != nil {
		return "", s.explain(err)
	}

	s.token, s.renewAt = token.AccessToken, time.Now().Add(time.Until(token.Expiry)/2)

	return s.token, nil
}

// explain leaves out the response's body and the full address, either of which may echo a secret.
func (s *tokenSource) explain(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		err = fmt.Errorf("status %d %s", refusal.Response.StatusCode, refusal.ErrorCode)
	} else if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}

	return &explainedError{
		fmt.Errorf("get an OAuth token from %s: %w", s.cfg.TokenURL, err),
		"check kafka.sasl.token_url, client_id, client_secret and scopes",
	}
}

func newMSKIAM() (sasl.Mechanism, error) {
	// Loading reads only the environment and local files. The provider caches and renews credentials.
	sdk, err := awsconfig.LoadDefaultConfig(context.Background())
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}

	return aws.ManagedStreamingIAM(func(ctx context.Context) (aws.Auth, error) {
		ctx, cancel := context.WithTimeout(ctx, credentialTimeout)
		defer cancel()

		c, err := sdk.Credentials.Retrieve(ctx)
		if err != nil {
			return aws.Auth{}, &explainedError{
				fmt.Errorf("get AWS credentials: %w", err),
				"attach an IAM role, or set AWS_PROFILE or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
			}
		}

		return aws.Auth{AccessKey: c.AccessKeyID, SecretKey: c.SecretAccessKey, SessionToken: c.SessionToken}, nil
	}), nil
}
