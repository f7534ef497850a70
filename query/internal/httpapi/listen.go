package httpapi

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"

	"golang.org/x/net/netutil"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// Listen is [NewServer], and serves on the Addr of cfg.
func Listen(app job.App, cfg Config) (*Server, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	listener, err := cfg.listen()
	if err != nil {
		return nil, fmt.Errorf("millrace: query.Listen: %w", err)
	}
	if cfg.URL == "" {
		cfg.URL = cfg.urlOf(listener.Addr().(*net.TCPAddr))
	}
	s, err := NewServer(app, cfg)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	if listener = netutil.LimitListener(listener, maxConnections); cfg.TLS != nil {
		listener = tls.NewListener(listener, cfg.TLS)
	}
	s.http = &http.Server{
		Handler: s, MaxHeaderBytes: headerBytes, ReadHeaderTimeout: readTimeout, IdleTimeout: wire.IdleTimeout,
		ErrorLog: slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn),
	}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			cfg.Logger.Error("the query server has stopped", "url", cfg.URL, "cause", err)
		}
	}()
	return s, nil
}

// listen binds the address only once it knows that to be allowed.
func (c Config) listen() (net.Listener, error) {
	addr, err := net.ResolveTCPAddr("tcp", c.Addr)
	if err != nil {
		return nil, fmt.Errorf("%w; give a host and a port, such as localhost:7070", err)
	}
	if err := c.checkListening(addr); err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address", err)
	}
	return listener, nil
}

func (c Config) checkListening(addr *net.TCPAddr) error {
	switch open := !addr.IP.IsLoopback(); {
	case open && !c.authenticates() && !c.Insecure:
		return fmt.Errorf("other machines could reach %s, and nothing would keep them out; listen on localhost:%d, or set a Token with TLS, mutual TLS or Insecure", c.Addr, addr.Port)
	case open && c.TLS == nil && c.needsEncryption():
		return fmt.Errorf("other machines could reach %s, and with no TLS tokens and state would cross the network in the clear; listen on localhost:%d, %s", c.Addr, addr.Port, wire.EncryptRemedy)
	case c.TLS != nil && len(c.TLS.Certificates) == 0 && c.TLS.GetCertificate == nil && c.TLS.GetConfigForClient == nil:
		return errors.New("TLS has no certificate to serve with; set its Certificates")
	}
	return nil
}

func (c Config) urlOf(addr *net.TCPAddr) string {
	scheme := "http://"
	if c.TLS != nil {
		scheme = "https://"
	}
	name, _, _ := net.SplitHostPort(c.Addr)
	if addr.IP.IsUnspecified() {
		name, _ = os.Hostname()
	}
	return scheme + net.JoinHostPort(cmp.Or(name, "localhost"), strconv.Itoa(addr.Port))
}
