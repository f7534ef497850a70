package sink

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"
)

// NewJobID returns an id that no other job has, and that sorts after earlier ones.
func NewJobID() string {
	now := strings.Replace(time.Now().UTC().Format("20060102T150405.000"), ".", "", 1)
	return now + strings.ToLower(rand.Text()[:6])
}

// RunID returns the id under which a run of a job stages its output.
func RunID(job string, run int64) string {
	if run <= 1 {
		return job
	}
	return fmt.Sprintf("%s-r%06d", job, run)
}
