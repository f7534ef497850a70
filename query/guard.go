package query

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// admit refuses a request that comes from the wrong place. Those of browsers are
// the danger: any page can make one send requests to this machine.
func (s *Server) admit(r *http.Request) error {
	switch c := &s.cfg; {
	case c.mutual() && (r.TLS == nil || len(r.TLS.VerifiedChains) == 0):
		return fail(forbidden, "the request has no verified client certificate; connect with one from the server's authority")
	case s.origins.Check(r) != nil:
		return fail(forbidden, "the request comes from a page of another site; make it from the console, or from outside a browser")
	case r.TLS == nil && c.needsEncryption() && !fromThisMachine(r) && (!isProbe(r) || r.Header.Get("Authorization") != ""):
		return fail(forbidden, "the request has crossed the network in the clear; %s", encryptRemedy)
	case c.authenticates():
		return nil
	case !c.Insecure && !fromThisMachine(r):
		return fail(forbidden, "the server answers only its own machine; set a Token with TLS, mutual TLS or Insecure in its query.Config")
	case !s.knows(r.Host):
		return fail(forbidden, "the server does not go by the name %q; use its address, or add the name to Hosts in its query.Config", r.Host)
	}
	return nil
}

func fromThisMachine(r *http.Request) bool {
	if _, socket := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr); socket {
		return true
	}
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && from.Addr().IsLoopback()
}

// knows reports whether a Host is one that nobody else's DNS can point here.
func (s *Server) knows(host string) bool {
	name := hostname(host)
	if _, err := netip.ParseAddr(name); err == nil || name == "localhost" {
		return true
	}
	if own, err := url.Parse(s.cfg.URL); err == nil && own.Host != "" && hostname(own.Host) == name {
		return true
	}
	return slices.ContainsFunc(s.cfg.Hosts, func(allowed string) bool { return hostname(allowed) == name })
}

func hostname(hostPort string) string { return strings.ToLower((&url.URL{Host: hostPort}).Hostname()) }

func isProbe(r *http.Request) bool { return r.URL.Path == "/healthz" || r.URL.Path == "/readyz" }

// authorized reports whether a request may read.
func (s *Server) authorized(r *http.Request) bool {
	return s.cfg.Token == "" || bears(r, s.cfg.Token) || bears(r, s.cfg.AdminToken)
}

// admitAdmin refuses a request that may not take a savepoint or stop the application.
func (s *Server) admitAdmin(r *http.Request) error {
	switch c := &s.cfg; {
	case bears(r, c.AdminToken):
	case c.AdminToken != "":
		return fail(forbidden, "savepoints and stopping need the server's AdminToken; send it as \"Authorization: Bearer TOKEN\"")
	case c.authenticates() || c.Insecure:
		return fail(forbidden, "savepoints and stopping need a token of their own, and the server has none; set AdminToken in its query.Config")
	}
	return nil
}

// bears reports whether a request has a token, which is not empty.
func bears(r *http.Request, token string) bool {
	scheme, sent, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Hashing first keeps the comparison from giving away even the length.
	got, want := sha256.Sum256([]byte(sent)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer") && token != ""
}

// A mute passes on an answer's status alone, for a probe that has no token.
type mute struct{ http.ResponseWriter }

func (mute) Header() http.Header { return http.Header{} }

func (mute) Write(p []byte) (int, error) { return len(p), nil }

// A pool limits the requests that are served at once.
type pool struct {
	slots   chan struct{}
	refusal error
}

func newPool(size int, what, remedy string) pool {
	return pool{make(chan struct{}, size), fail(busy, "the server is at its limit of %d %s at once; %s", size, what, remedy)}
}

// serve calls f, unless the pool is full.
func (p pool) serve(f func() error) error {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
		return f()
	default:
		return p.refusal
	}
}
