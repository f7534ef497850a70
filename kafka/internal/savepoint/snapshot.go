package savepoint

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// A Snapshot is one task's share of a savepoint, whose blobs it has written.
type Snapshot struct {
	Barrier int64                        `json:"cut"`
	Failure string                       `json:"failure,omitempty"`
	Stores  map[string][]checkpoint.Blob `json:"stores,omitempty"`
	Scalars map[string]int64             `json:"scalars,omitempty"`
	Inputs  []checkpoint.Input           `json:"inputs,omitempty"`
}

// SnapshotKey returns the key of a task's snapshot in the progress log.
func SnapshotKey(id plan.TaskID) string { return "part/" + id.String() }

// exportBytes is the memory for sorting one task's rows.
const exportBytes = 8 << 20

// Export writes a task's stores from one of its checkpoints to the savepoint's location,
// and notes the outcome. It sorts them under workDir.
func (s *Snapshot) Export(ctx context.Context, env *app.Env, id plan.TaskID, log *checkpoint.Log, m checkpoint.Manifest, location, workDir string) {
	storage, release, err := env.Settings.OpenStorage(ctx, location)
	if err == nil {
		dir := filepath.Join(workDir, "savepoint-"+id.String())
		m.Stores = env.Plan.ExportedStores(id)
		s.Stores, err = job.ExportPart(ctx, storage, log, &m, backend.LSMConfig{Dir: dir, MemoryBytes: exportBytes, Logger: env.Logger})
		err = errors.Join(err, release(), os.RemoveAll(dir))
	}
	if err != nil {
		s.Failure = err.Error()
	}
}
