package wire

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/millrace-streams/millrace/internal/cleartext"
)

// EncryptRemedy ends each error about traffic that would not be encrypted.
const EncryptRemedy = "use HTTPS, or set EncryptedElsewhere if something else, such as a service mesh, encrypts the traffic"

// CheckToken refuses a token that cannot go in a header. It does not quote it.
func CheckToken(what, token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("the %s has a space, a line break or a character beyond ASCII; if it comes from a file, trim it", what)
	}
	return nil
}

// CheckURL refuses the address of a server if it is malformed or unsafe. It does
// not quote it whole, since it may hold a password.
func CheckURL(what, text string, needsEncryption bool) error {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(text, "?#") {
		return fmt.Errorf("%s is not of the form http://host:port or https://host:port; it may have a path, but no user or query", what)
	}
	if needsEncryption && cleartext.Exposed(text) {
		return fmt.Errorf("%s is http://%s, so tokens and state would cross the network in the clear; %s", what, u.Host, EncryptRemedy)
	}
	return nil
}
