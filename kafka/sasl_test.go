package kafka

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

func withPassword(t *testing.T) Config {
	cfg, err := Config{Brokers: []string{"localhost:9092"}, Application: "app", StateDir: "unused", SASL: plain.Auth{User: "ann", Pass: "hunter2"}.AsMechanism()}.withDefaults()
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestAPasswordIsNotSentToABrokerThatIsAdvertisedElsewhere(t *testing.T) {
	cfg := withPassword(t)
	if _, first, err := cfg.mechanism().Authenticate(t.Context(), "other.example:9092"); first != nil || !hopeless(err) {
		t.Errorf("got %q, %v", first, err)
	}
	if _, first, err := cfg.mechanism().Authenticate(t.Context(), "127.0.0.1:9092"); first == nil || err != nil {
		t.Errorf("got %q, %v", first, err)
	}
}

func TestOneBrokerThatGoesOnRefusingEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, began := withPassword(t), time.Now()
		for ; time.Since(began) < time.Hour; time.Sleep(time.Second) {
			cfg.logins.OnBrokerConnect(kgo.BrokerMetadata{NodeID: 1}, 0, nil, nil)
			cfg.logins.OnBrokerConnect(kgo.BrokerMetadata{NodeID: 2}, 0, nil, kerr.SaslAuthenticationFailed)
			if !isPassing(cfg.explain("read", kerr.SaslAuthenticationFailed)) {
				break
			}
		}
		if took := time.Since(began); took != 2*cfg.ConnectTimeout {
			t.Errorf("it gave up after %v", took)
		}
	})
}
