// Package cleartext tells which addresses lead off this machine, so that no
// secret is sent to one unencrypted. It goes by their text and resolves no name:
// what a name leads to can change.
package cleartext

import (
	"net/netip"
	"net/url"
	"strings"
)

// Local reports whether a connection to a host, with or without a port, stays on
// this machine.
func Local(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	if ip, err := netip.ParseAddr(name); err == nil {
		return ip.IsLoopback() || ip.IsUnspecified()
	}
	return name == "" || strings.EqualFold(name, "localhost")
}

// Exposed reports whether requests to a URL leave this machine unencrypted.
func Exposed(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Scheme == "http" && !Local(u.Host)
}
