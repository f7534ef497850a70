package setting

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// TLS loads PEM files, any of which may be unnamed. The key may be in the
// certificate's file, and with no ca the system's authorities are trusted.
func TLS(ca, certificate, key string) (*tls.Config, error) {
	cfg := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != "" {
		pem, err := readPEM("authorities", ca)
		if err != nil {
			return nil, err
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no certificate in PEM; export a JKS or PKCS12 store with keytool -list -rfc", ca)
		}
	}
	if certificate == "" {
		return cfg, nil
	}
	chain, chainErr := readPEM("certificate", certificate)
	private, keyErr := readPEM("key", cmp.Or(key, certificate))
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, private)
	if err != nil {
		return nil, fmt.Errorf("%s is not a certificate with its key: %w; give both in PEM, with the key unencrypted", certificate, err)
	}
	cfg.Certificates = []tls.Certificate{pair}
	return cfg, nil
}

// readPEM leaves the path out of its error: it may be a key, pasted in its place.
func readPEM(what, path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("the file of the TLS %s cannot be read: %w; give the path of a PEM file", what, e.Err)
	}
	return data, err
}
