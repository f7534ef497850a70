package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// JobFile returns the file that says which embedded job has run in a directory.
func JobFile(dir string) string { return filepath.Join(dir, "job") }

// Job returns the id and the application of the job that has run in a directory.
// They are empty if none has, or a crash has cut the file short.
func Job(dir string) (id, application string, _ error) {
	data, err := os.ReadFile(JobFile(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", "", fmt.Errorf("cannot read the job's id: %w", err)
	}
	if line, whole := strings.CutSuffix(string(data), "\n"); whole {
		id, application, _ = strings.Cut(line, " ")
	}
	return id, application, nil
}

// SetJob records what [Job] returns.
func SetJob(dir, id, application string) error {
	if err := os.WriteFile(JobFile(dir), []byte(id+" "+application+"\n"), 0o640); err != nil {
		return fmt.Errorf("cannot record the job's id: %w; set StateDir to a place that this process may write", err)
	}
	return nil
}
