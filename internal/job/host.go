package job

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Host is one instance of an application, as queries, the console and metrics see
// it, whichever runtime runs it. It outlives each run, and is safe for concurrent use.
type Host interface {
	Plan() *graph.Plan

	// Assignment says who has which task, as far as this instance knows. It fails
	// with [ErrUnavailable] until that is known, and has only the Application.
	Assignment() (Assignment, error)

	// Advertise tells the other instances the URL at which this one answers.
	Advertise(url string)

	// Query calls read with a task of this instance, between its batches. It may
	// call it more than once, and only the last call counts. It fails with
	// [ErrUnavailable] if the task is not here, or cannot meet the Consistency.
	//
	// read does not panic, and is not called once Query has returned. It changes
	// no row, but may write changed ones back to a Disk.
	Query(ctx context.Context, id TaskID, want Consistency, read func(*task.Task)) (Stamp, error)

	Report() Report

	// Savepoint takes one of the whole application, and may stop it there.
	Savepoint(ctx context.Context, location string, stop bool) error
}

// ErrUnavailable says that a task is moving, restoring, or not running, so the
// same call may succeed later or elsewhere.
var ErrUnavailable = errors.New("the partition is not available on this instance")

// Unavailable returns [ErrUnavailable] with its reason.
func Unavailable(why string) error { return fmt.Errorf("%w: %s", ErrUnavailable, why) }

// ErrPosition says that a Consistency names something that is no input partition.
var ErrPosition = errors.New("no input has that position")

// An App is a runtime's App, which embeds an [Access].
type App interface{ access() *Access }

// Access hides a Host in a public type.
type Access struct {
	host    Host
	backend *atomic.Value
}

// NewAccess returns the Access to h.
func NewAccess(h Host) Access { return Access{h, new(atomic.Value)} }

func (a *Access) access() *Access { return a }

// HostOf returns the Host of an App.
func HostOf(app App) Host { return app.access().host }

// QueryBackend returns where package query keeps the router or client of an App.
func QueryBackend(app App) *atomic.Value { return app.access().backend }

// A TaskID names one partition of one stage.
type TaskID struct {
	Stage     int `json:"stage"`
	Partition int `json:"partition"`
}

// An Assignment is an application's instances and their tasks. A key of a store is in
// the partition that its hash gives, modulo the Tasks of the store's stage.
type Assignment struct {
	Application string // empty in the embedded runtime, which has no peers
	Tasks       []int  // by stage
	Instances   []Instance

	// KeyFormats has, by stage, those that state is partitioned by.
	KeyFormats map[int]*types.KeyFormat
}

// An Instance is one process of an application.
type Instance struct {
	ID      string
	URL     string // empty if it has advertised none
	Self    bool
	Active  []TaskID
	Standby []TaskID
}

// A Consistency says which state a query may read. The zero value is the latest
// state of the active task.
type Consistency struct {
	// Committed reads at the next commit point, and returns once that is durable.
	Committed bool

	// Stale also accepts a standby, or a task that is restoring.
	Stale bool

	// AtLeast waits until all input before these positions has had its effect on
	// the task, through any shuffles.
	AtLeast []Position
}

// A Position is the offset after a record in a partition of an input.
type Position = millrace.Position

// A Stamp describes the state that a query has read.
type Stamp struct {
	// Position is the furthest that the task has had records from, in each input
	// partition that it knows of.
	Position []Position

	// Stale marks a copy that is not the active task's. Lag is then how many
	// changelog records it is known to be behind.
	Stale bool
	Lag   int64

	// Ended says that all input has ended, for a task whose watermarks cannot,
	// since it was restored after that.
	Ended bool

	// Gone is closed once the task has left this instance, or lost its state to
	// an abort, so that a watch that was attached to it gets no more changes.
	Gone <-chan struct{}
}
