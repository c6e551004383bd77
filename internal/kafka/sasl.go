package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	bearer "github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka/oauth"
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
		return newOAuthBearer(cfg), nil
	case config.MechanismAWSMSKIAM:
		return newMSKIAM()
	case config.MechanismGSSAPI:
		return newKerberos(cfg), nil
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

func newOAuthBearer(cfg config.SASL) sasl.Mechanism {
	secret := func() (string, error) { return readSecret(cfg.ClientSecret, cfg.ClientSecretFile, "client_secret") }
	client := &oauth.Client{TokenURL: cfg.TokenURL, ID: cfg.ClientID, Secret: secret, Scopes: cfg.Scopes}

	return bearer.Oauth(func(ctx context.Context) (bearer.Auth, error) {
		if cfg.TokenURL == "" {
			token, err := readSecret(cfg.Token, cfg.TokenFile, "token")
			return bearer.Auth{Token: token, Extensions: cfg.Extensions}, err
		}

		token, err := client.Token(ctx)
		if _, failed := errors.AsType[*oauth.EndpointError](err); failed {
			err = &explainedError{err, "check kafka.sasl.token_url, client_id, client_secret and scopes"}
		}

		return bearer.Auth{Token: token, Extensions: cfg.Extensions}, err
	})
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
