package source

import (
	"strconv"
	"testing"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
)

func TestACheckpointKeepsTheRowsSkippedInABookmarkedBatch(t *testing.T) {
	t.Parallel()
	// A job that resumes at row 25 has passed over 10, and takes a batch of the next 10.
	after := func(first int) func(int) string {
		return func(rows int) string { return strconv.Itoa(first + rows) }
	}
	p := &partition{input: &input{Input: new(graph.Input), owner: new(Task)}, bookmark: after(0), marked: 10}
	p.saved.Skip = 15
	p.take(&batch{Batch: task.Batch{Meta: make([]task.Meta, 10)}, bookmark: after(10)})

	saved := p.save()
	if at, err := strconv.Atoi(saved.Position); err != nil || at+saved.Skip != 25 {
		t.Errorf("it would resume %d rows after row %s, want at row 25", saved.Skip, saved.Position)
	}
}
