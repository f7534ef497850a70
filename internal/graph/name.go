package graph

import (
	"fmt"
	"strings"
)

// maxName leaves room for the prefixes and suffixes of derived names within
// Kafka's limit of 249.
const maxName = 200

// CheckName keeps the name of a topic or store fit for a Kafka topic, a path
// and a URL. what says in the error whose name it is.
func CheckName(what, name string) error {
	legal := func(r rune) bool {
		return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '.' || r == '_' || r == '-'
	}
	if strings.Trim(name, ".") == "" || len(name) > maxName || strings.TrimFunc(name, legal) != "" {
		return fmt.Errorf("%s is %q; give it a name of up to %d ASCII letters, digits, '.', '_' and '-'", what, name, maxName)
	}
	return nil
}
