package checkpoint

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

const (
	blobPrefix = "blob-"
	tempPrefix = "temp-"
)

// The patterns are strict because Prune must spare files that are not ours.
var (
	randomPattern   = regexp.MustCompile(`^(` + blobPrefix + `|` + tempPrefix + `)[0-9a-f]{32}$`)
	manifestPattern = regexp.MustCompile(`^checkpoint-(\d{19})\.json$`)
	runPattern      = regexp.MustCompile(`^run-(\d{19})$`)
	markerPattern   = regexp.MustCompile(`^checkpoint-(\d{19})\.published$`)
)

// randomName returns a name that no run of any job has used.
func randomName(prefix string) string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return prefix + hex.EncodeToString(id[:])
}

func manifestName(id int64) string { return fmt.Sprintf("checkpoint-%019d.json", id) }

// markerName names the empty object written after a manifest. Without it, a
// lost manifest would look like a checkpoint that was never taken.
func markerName(id int64) string { return fmt.Sprintf("checkpoint-%019d.published", id) }

func runName(run int64) string { return fmt.Sprintf("run-%019d", run) }

// A listing sorts the objects of a Storage by kind.
type listing struct {
	manifests, markers, runs []int64  // ascending
	random                   []string // blobs and temporary files, ascending
}

func classify(names []string) listing {
	var l listing
	for _, name := range names {
		if randomPattern.MatchString(name) {
			l.random = append(l.random, name)
		} else if id, ok := parseID(manifestPattern, name); ok {
			l.manifests = append(l.manifests, id)
		} else if id, ok := parseID(markerPattern, name); ok {
			l.markers = append(l.markers, id)
		} else if run, ok := parseID(runPattern, name); ok {
			l.runs = append(l.runs, run)
		}
	}
	slices.Sort(l.manifests)
	slices.Sort(l.markers)
	slices.Sort(l.runs)
	slices.Sort(l.random)
	return l
}

func parseID(pattern *regexp.Regexp, name string) (int64, bool) {
	match := pattern.FindStringSubmatch(name)
	if match == nil {
		return 0, false
	}
	id, err := strconv.ParseInt(match[1], 10, 64)
	return id, err == nil
}

// published returns the ids of the checkpoints that should exist, ascending.
func (l listing) published() []int64 {
	ids := slices.Clone(l.manifests)
	for _, id := range l.markers {
		if len(ids) == 0 || id > ids[len(ids)-1] {
			ids = append(ids, id)
		}
	}
	return ids
}

// newest returns the id of the newest checkpoint, or -1.
func (l listing) newest() int64 { return slices.Max(append(l.published(), -1)) }

func (l listing) has(b Blob) bool {
	_, ok := slices.BinarySearch(l.random, b.Name)
	return ok || b.empty()
}
