package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A passing error is one that trying again may cure. If it ends a session, the
// instance drops what it has not committed, and joins the group anew.
type passing struct{ error }

func (p passing) Unwrap() error { return p.error }

func isPassing(err error) bool {
	_, ok := errors.AsType[passing](err)
	return ok
}

// A requestError is the passing failure of a request to the brokers.
type requestError struct{ error }

func (r requestError) Unwrap() error { return r.error }

var errLost = passing{errors.New("the group has given this instance's tasks to others")}

// remedies are for the brokers' answers that no retry will change.
var remedies = map[*kerr.Error]string{
	kerr.TopicAuthorizationFailed:           "allow this principal to Read and Describe the inputs, to Write, Describe and DescribeConfigs the outputs, and all operations on topics that start with the Application's name",
	kerr.GroupAuthorizationFailed:           "allow this principal to Read the group that has the Application's name",
	kerr.TransactionalIDAuthorizationFailed: "allow this principal to Write the transactional ids that start with the Application's name",
	kerr.ClusterAuthorizationFailed:         "allow this principal to Create topics that start with the Application's name",
	kerr.SaslAuthenticationFailed:           "check the user and password of Config.SASL",
	kerr.UnsupportedSaslMechanism:           "give Config.SASL a mechanism that the listener has",
	kerr.IllegalSaslState:                   "leave Config.SASL out, or connect to a listener that has SASL",
	kerr.FencedInstanceID:                   "another process has the same InstanceID, or a copy of this StateDir; give each its own",
	kerr.InconsistentGroupProtocol:          "another kind of program is in the group; stop it first, or choose another Application",
	kerr.InvalidSessionTimeout:              "set SessionTimeout between the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms",
	kerr.GroupMaxSizeReached:                "run fewer instances, or raise the brokers' group.max.size",
	kerr.InvalidTransactionTimeout:          "lower TransactionTimeout to the brokers' transaction.max.timeout.ms",
	kerr.InvalidReplicationFactor:           "lower ReplicationFactor to the number of brokers",
	kerr.InvalidTopicException:              "shorten the names of the Application and its stores, and let no two differ only in '.' and '_'",
	kerr.InvalidConfig:                      "create the topic yourself, with the settings in docs/kafka.md",
	kerr.PolicyViolation:                    "create the topic as the cluster's policy asks, with the settings in docs/kafka.md",
	kerr.MessageTooLarge:                    "raise the topic's max.message.bytes, or lower MaxRecordBytes to it",
	kerr.RecordListTooLarge:                 "raise the topic's segment.bytes",
	kerr.InvalidTimestamp:                   "check that this machine's clock agrees with the brokers', or raise the topic's message.timestamp.before.max.ms or message.timestamp.after.max.ms",
	kerr.InvalidRecord:                      "a compacted topic takes only records with keys; give them keys, or change its cleanup.policy",
	kerr.UnsupportedVersion:                 "use brokers of Kafka 3.0 or later",
}

func remedy(err error) string {
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return remedies[code]
	}
	if errors.Is(err, errExposedLogin) {
		return exposedLoginRemedy
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "give Config.TLS the authority that signed the brokers' certificates, and use the names that those have"
	}
	return ""
}

func hopeless(err error) bool { return remedy(err) != "" }

// explain words the failure of a request. It is passing unless it has a remedy.
func (c *Config) explain(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case hopeless(err) && !c.mayLogInYet(err):
		return fmt.Errorf("application %q cannot %s: %w; %s", c.Application, doing, err, remedy(err))
	}
	return passing{requestError{fmt.Errorf("cannot %s: %w", doing, err)}}
}

// persist calls try until it succeeds, fails for good, or ctx ends.
func (c *Config) persist(ctx context.Context, try func() error) error {
	warned := time.Now()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := try()
		if !isPassing(err) {
			return err
		}
		if !sleep(ctx, pause) {
			return err
		}
		if time.Since(warned) > 10*time.Second {
			warned = time.Now()
			c.Logger.Warn("still trying to reach Kafka", "cause", err)
		}
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// setupTimeout bounds each step of a start after the first answer, since what
// looks like a passing fault may then be a cluster that has never worked.
func (c *Config) setupTimeout() time.Duration { return 3 * c.ConnectTimeout }

// giveUp makes a passing error of such a step final.
func (c *Config) giveUp(err error) error {
	if !isPassing(err) {
		return err
	}
	return fmt.Errorf("the cluster answers, but was not usable within %v: %s; check that this machine can reach the brokers' advertised.listeners, and that there are as many brokers as transaction.state.log.replication.factor and offsets.topic.replication.factor",
		c.setupTimeout(), err.Error())
}

// worst returns the first error that is not passing, or else any that is.
func worst(errs ...error) error {
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !isPassing(err) }); i >= 0 {
		return errs[i]
	}
	return errors.Join(errs...)
}
