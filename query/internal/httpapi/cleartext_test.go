package httpapi

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/query/internal/route"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// Nothing in this file binds or dials an address, whether or not it is refused.

func checkRefusal(t *testing.T, what any, err error, refused bool) {
	t.Helper()
	if (err != nil && strings.Contains(err.Error(), "in the clear") && strings.Contains(err.Error(), "EncryptedElsewhere")) != refused {
		t.Errorf("%+v: got %v", what, err)
	}
}

func TestATokenIsNotServedInTheClear(t *testing.T) {
	secure := &tls.Config{Certificates: make([]tls.Certificate, 1)}
	for _, c := range []struct {
		cfg     Config
		ip      net.IP
		refused bool
	}{
		{Config{Token: "t"}, nil, true},
		{Config{Token: "t"}, net.IPv4(192, 0, 2, 1), true},
		{Config{Token: "t", Insecure: true}, net.IPv6zero, true},
		{Config{AdminToken: "t", Insecure: true}, net.IPv4zero, true},
		{Config{Token: "t"}, net.IPv6loopback, false},
		{Config{Token: "t", TLS: secure}, nil, false},
		{Config{Token: "t", EncryptedElsewhere: true}, nil, false},
		{Config{Insecure: true}, nil, false},
	} {
		err := c.cfg.checkListening(&net.TCPAddr{IP: c.ip, Port: 7070})
		if checkRefusal(t, c, err, c.refused); !c.refused && err != nil {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

type noNetwork struct{ calls int }

func (n *noNetwork) RoundTrip(*http.Request) (*http.Response, error) {
	n.calls++
	return nil, errors.ErrUnsupported
}

func TestATokenIsNotSentInTheClear(t *testing.T) {
	for _, c := range []struct {
		url                string
		elsewhere, refused bool
	}{
		{"http://other.example:7070", false, true},
		{"http://other.example:7070", true, false},
		{"https://other.example:7070", false, false},
		{"http://localhost:7070", false, false},
	} {
		cfg := Config{Token: "t", URL: c.url, EncryptedElsewhere: c.elsewhere}
		checkRefusal(t, c, cfg.check(), c.refused)
		_, err := route.NewRemote(route.RemoteConfig{Token: "t", URLs: []string{c.url}, EncryptedElsewhere: c.elsewhere})
		checkRefusal(t, c, err, c.refused)

		// Another instance may advertise any address.
		peers, network := wire.NewClient(cfg.Token, nil, cfg.needsEncryption()), new(noNetwork)
		peers.HTTP.Transport = network
		_, err = peers.Fetch(t.Context(), c.url, "/v1/status", nil)
		if checkRefusal(t, c, err, c.refused); (network.calls == 0) != c.refused {
			t.Errorf("%+v: there were %d calls", c, network.calls)
		}
	}
}
