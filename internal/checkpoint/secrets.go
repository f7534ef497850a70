package checkpoint

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Redact returns a location without the parts of a URL that may be secret: the
// user, the password and the query. It copes with a URL that does not parse.
func Redact(location string) string {
	scheme, rest, isURL := strings.Cut(location, "://")
	if !isURL {
		return location
	}
	_, place, _ := splitURL(rest)
	return scheme + "://" + place
}

// splitURL divides what follows a scheme. A password may hold a slash or a
// question mark that should have been escaped.
func splitURL(rest string) (user, place, query string) {
	place = rest
	if i := strings.IndexAny(rest, "?#"); i >= 0 {
		place, query = rest[:i], rest[i+1:]
	}
	host, _, _ := strings.Cut(place, "/")
	if !strings.ContainsAny(host, ":@") {
		return "", place, query
	}
	if i := strings.LastIndex(place, "@"); i >= 0 {
		return place[:i], place[i+1:], query
	}
	if i := strings.LastIndex(rest, "@"); i >= 0 {
		return rest[:i], "...", query
	}
	return "", place, query
}

// secrets are the texts from a URL that no message may hold, longest first.
type secrets []string

var (
	// harmless matches the settings whose values help to explain a failure.
	harmless = regexp.MustCompile(`^(region|endpoint|profile|prefix|domain|protocol|storage_account)$`)

	// public matches the other settings of the clouds' URLs, none of which is a credential.
	public = regexp.MustCompile(`^(use_path_style|s3ForcePathStyle|disable_https|hostname_immutable|dualstack|fips|accelerate|anonymous|awssdk|` +
		`ssetype|kmskeyid|rate_limiter_capacity|re(quest|sponse)_checksum_\w+|role|role_session_name|role_duration|web_identity_token_file|` +
		`access_id|private_key_path|universe_domain|grpc|zonal|cdn|localemu)$`)

	// A client may quote the URL of a request, with a signature that it added.
	urlUser  = regexp.MustCompile(`://[^/\s"]*@`)
	urlQuery = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"]*`)
)

// MayHoldSecret reports whether a location is a URL with a user, or with a setting
// that is not known to be public.
func MayHoldSecret(location string) bool {
	_, rest, _ := strings.Cut(location, "://")
	user, _, query := splitURL(rest)
	settings, err := url.ParseQuery(query)
	for name, values := range settings {
		if !harmless.MatchString(name) && !public.MatchString(name) || slices.ContainsFunc(values, func(v string) bool { return Redact(v) != v }) {
			return true
		}
	}
	return user != "" || err != nil
}

// shortestSecret keeps values such as "true" from being blanked everywhere.
const shortestSecret = 6

func secretsOf(location string) (s secrets) {
	_, rest, _ := strings.Cut(location, "://")
	user, _, query := splitURL(rest)
	texts := append(strings.FieldsFunc(user, func(r rune) bool { return strings.ContainsRune(":/?#", r) }), user, query)
	for setting := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(setting, "="); !harmless.MatchString(name) {
			texts = append(texts, value)
		}
	}
	for _, text := range texts {
		plain, _ := url.QueryUnescape(text)
		s = append(s, text, plain)
	}
	s = slices.DeleteFunc(s, func(text string) bool { return len(text) < shortestSecret })
	slices.SortFunc(s, func(a, b string) int { return len(b) - len(a) })
	return s
}

func (s secrets) scrub(err error) error {
	if err == nil {
		return nil
	}
	text := urlQuery.ReplaceAllString(urlUser.ReplaceAllString(err.Error(), "://"), "$1")
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, "...")
	}
	return &scrubbed{text, err}
}

// A scrubbed error can be matched but not unwrapped, since its cause has secrets.
type scrubbed struct {
	text  string
	cause error
}

func (e *scrubbed) Error() string { return e.text }

func (e *scrubbed) Is(target error) bool { return errors.Is(e.cause, target) }

// Scrub returns err without the secrets of a URL in its text.
func Scrub(location string, err error) error { return secretsOf(location).scrub(err) }
