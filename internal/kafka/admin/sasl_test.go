package admin

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

func withPassword() *Config {
	return &Config{Brokers: []string{"localhost:9092"}, Application: "app", ConnectTimeout: 10 * time.Second, SASL: plain.Auth{User: "ann", Pass: "hunter2"}.AsMechanism()}
}

func TestAPasswordIsNotSentToABrokerThatIsAdvertisedElsewhere(t *testing.T) {
	cfg := withPassword()
	if _, first, err := cfg.mechanism().Authenticate(t.Context(), "other.example:9092"); first != nil || !IsFatal(err) {
		t.Errorf("got %q, %v", first, err)
	}
	if _, first, err := cfg.mechanism().Authenticate(t.Context(), "127.0.0.1:9092"); first == nil || err != nil {
		t.Errorf("got %q, %v", first, err)
	}
}

func TestOneBrokerThatGoesOnRefusingEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, began := withPassword(), time.Now()
		for ; time.Since(began) < time.Hour; time.Sleep(time.Second) {
			cfg.logins.OnBrokerConnect(kgo.BrokerMetadata{NodeID: 1}, 0, nil, nil)
			cfg.logins.OnBrokerConnect(kgo.BrokerMetadata{NodeID: 2}, 0, nil, kerr.SaslAuthenticationFailed)
			if !IsRetriable(cfg.Explain("read", kerr.SaslAuthenticationFailed)) {
				break
			}
		}
		if took := time.Since(began); took != 2*cfg.ConnectTimeout {
			t.Errorf("it gave up after %v", took)
		}
	})
}
