package setting

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// slip is the most edits that still make a name a misspelling of another.
const slip = 2

var dotted = regexp.MustCompile(`^[a-zA-Z][\w-]*(\.[\w-]+)+$`)

func unknownKeys(path string, file []entry, known []string) (errs []error) {
	place := "the first setting"
	for _, e := range file {
		if slices.Contains(known, e.name) {
			place = "a setting after " + e.name
			continue
		}
		// A line that was broken by mistake can make a key of a password.
		near, edits := nearest(e.name, known)
		what := place
		if edits <= slip || strings.Contains(near, e.name) || dotted.MatchString(e.name) && e.value != "" {
			what = fmt.Sprintf("%q", e.name)
		}
		errs = append(errs, fmt.Errorf("settings: %s: %s is unknown; the nearest known key is %s", path, what, near))
	}
	return errs
}

// misspelledVariables lets other variables pass, since the prefix is not ours
// alone: Kubernetes sets MILLRACE_PORT for a service of that name.
func misspelledVariables(env []entry, known []string) (errs []error) {
	for _, e := range env {
		if near, edits := nearest(e.name, known); edits > 0 && edits <= slip {
			errs = append(errs, fmt.Errorf("settings: the environment: %q is unknown; the nearest known variable is %s", e.name, near))
		}
	}
	return errs
}

// nearest prefers a misspelling, then a name that lacks or has extra whole parts,
// such as Kafka Streams' "consumer." in front, and then the fewest edits.
func nearest(name string, known []string) (near string, edits int) {
	name = name[:min(len(name), 100)]
	best := -1
	for _, k := range known {
		d := distance(name, k)
		score := d
		if d > slip && !strings.Contains("."+k+".", "."+name+".") && !strings.HasSuffix(name, "."+k) {
			score += 1000
		}
		if best < 0 || score < best {
			near, edits, best = k, d, score
		}
	}
	return near, edits
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
