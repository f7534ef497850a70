package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/millrace-streams/millrace/internal/cleartext"
)

var errExposedLogin = errors.New("the password or token would cross the network in the clear")

const exposedLoginRemedy = "set Config.TLS, use SCRAM, or set EncryptedElsewhere if something else, such as a service mesh or your own kgo.Dialer, encrypts the traffic"

func (c *Config) encrypted() bool {
	return c.TLS != nil || c.EncryptedElsewhere || c.hasOption(kgo.DialTLSConfig(nil)) || c.hasOption(kgo.DialTLS())
}

// exposesLogin reports whether the mechanism would send its secret as it is.
func (c *Config) exposesLogin() bool {
	return c.SASL != nil && (c.SASL.Name() == "PLAIN" || c.SASL.Name() == "OAUTHBEARER") && !c.encrypted()
}

func (c *Config) checkSASL() error {
	remote := slices.IndexFunc(c.Brokers, func(broker string) bool { return !cleartext.Local(broker) })
	switch {
	case remote < 0:
	case c.exposesLogin():
		return fmt.Errorf("SASL is %s and there is no TLS, so on its way to %s %w; %s", c.SASL.Name(), c.Brokers[remote], errExposedLogin, exposedLoginRemedy)
	case c.hasOption(kgo.SASL()) && !c.encrypted():
		return errors.New("ClientOptions has kgo.SASL and there is no TLS, so its password might cross the network in the clear; give the mechanism as Config.SASL")
	}
	return nil
}

func (c *Config) mechanism() sasl.Mechanism {
	if c.exposesLogin() {
		return localOnly{c.SASL}
	}
	return c.SASL
}

// localOnly keeps a secret from the brokers that one on this machine advertises elsewhere.
type localOnly struct{ sasl.Mechanism }

func (m localOnly) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	if !cleartext.Local(host) {
		return nil, nil, fmt.Errorf("logging in to %s: %w", host, errExposedLogin)
	}
	return m.Mechanism.Authenticate(ctx, host)
}

// Some brokers answer a burst of connections as they do a wrong password, so a
// refused login is tried again: briefly at first, and for longer once one has worked.
const (
	firstLoginRetry = 5 * time.Second
	loginRetry      = 30 * time.Second
)

// logins follows the logins of all the clients of an App.
type logins struct {
	mu       sync.Mutex
	worked   bool
	refusals map[int32]refusals // by broker, since it last accepted one
	latest   refusals
}

type refusals struct{ first, last time.Time }

// OnBrokerConnect implements [kgo.HookBrokerConnect].
func (l *logins) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err == nil:
		l.worked = true
		delete(l.refusals, broker.NodeID)
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		now := time.Now()
		if l.latest = l.refusals[broker.NodeID]; now.Sub(l.latest.last) > 2*loginRetry {
			l.latest.first = now
		}
		l.latest.last = now
		if l.refusals == nil {
			l.refusals = map[int32]refusals{}
		}
		l.refusals[broker.NodeID] = l.latest
	}
}

// mayRetryLogin reports whether err is a refused login that is worth another try.
func (c *Config) mayRetryLogin(err error) bool {
	if !errors.Is(err, kerr.SaslAuthenticationFailed) {
		return false
	}
	l := &c.logins
	l.mu.Lock()
	defer l.mu.Unlock()
	limit := min(firstLoginRetry, c.ConnectTimeout/2)
	if l.worked {
		limit = min(loginRetry, 2*c.ConnectTimeout)
	}
	return !l.latest.first.IsZero() && l.latest.last.Sub(l.latest.first) < limit
}
