package httpapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/query/internal/wire"
)

// checkAccess refuses a request that has the wrong origin or transport. Browsers
// are the danger: any page can make one send requests to this machine.
func (s *Server) checkAccess(r *http.Request) error {
	switch c := &s.cfg; {
	case c.mutual() && (r.TLS == nil || len(r.TLS.VerifiedChains) == 0):
		return wire.Errorf(wire.Forbidden, "the request has no verified client certificate; connect with one from the server's authority")
	case s.origins.Check(r) != nil:
		return wire.Errorf(wire.Forbidden, "the request comes from a page of another site; make it from the console, or from outside a browser")
	case r.TLS == nil && c.needsEncryption() && !fromThisMachine(r) && (!isProbe(r) || r.Header.Get("Authorization") != ""):
		return wire.Errorf(wire.Forbidden, "the request has crossed the network in the clear; %s", wire.EncryptRemedy)
	case c.authenticates():
		return nil
	case !c.Insecure && !fromThisMachine(r):
		return wire.Errorf(wire.Forbidden, "the server answers only its own machine; set a Token with TLS, mutual TLS or Insecure in its query.Config")
	case !s.allowsHost(r.Host):
		return wire.Errorf(wire.Forbidden, "the server does not go by the name %q; use its address, or add the name to Hosts in its query.Config", r.Host)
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

// allowsHost reports whether a Host is one that nobody else's DNS can point here.
func (s *Server) allowsHost(host string) bool {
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
	return s.cfg.Token == "" || hasToken(r, s.cfg.Token) || hasToken(r, s.cfg.AdminToken)
}

// checkAdmin refuses a request that may not take a savepoint or stop the application.
func (s *Server) checkAdmin(r *http.Request) error {
	switch c := &s.cfg; {
	case hasToken(r, c.AdminToken):
	case c.AdminToken != "":
		return wire.Errorf(wire.Forbidden, "savepoints and stopping need the server's AdminToken; send it as \"Authorization: Bearer TOKEN\"")
	case c.authenticates() || c.Insecure:
		return wire.Errorf(wire.Forbidden, "savepoints and stopping need a token of their own, and the server has none; set AdminToken in its query.Config")
	}
	return nil
}

// hasToken reports whether a request has a token, which is not empty.
func hasToken(r *http.Request, token string) bool {
	scheme, sent, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Hashing first keeps the comparison from giving away even the length.
	got, want := sha256.Sum256([]byte(sent)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer") && token != ""
}

// A statusOnly drops the headers and body of a response, for a probe that has no token.
type statusOnly struct{ http.ResponseWriter }

func (statusOnly) Header() http.Header { return http.Header{} }

func (statusOnly) Write(p []byte) (int, error) { return len(p), nil }
