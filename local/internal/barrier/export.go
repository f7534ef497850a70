package barrier

import (
	"context"
	"errors"

	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// ErrClosed says that a run was over before it could take a checkpoint to export.
var ErrClosed = errors.New("the coordinator is closed")

// An exportRequest asks for a checkpoint. Whoever gets the reply must call exported.
type exportRequest struct {
	stop  bool
	reply chan *checkpoint.Manifest
}

// Export has a checkpoint taken and committed, and calls read with it. No checkpoint
// is deleted until read returns. If stop is set, the job stops at that checkpoint.
func (c *Coordinator) Export(ctx context.Context, stop bool, read func(*checkpoint.Manifest) error) error {
	reply := make(chan *checkpoint.Manifest, 1)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-c.closed:
		return ErrClosed
	case c.exportRequests <- exportRequest{stop, reply}:
	}
	select {
	case <-ctx.Done():
		go func() {
			<-reply
			c.exported()
		}()
		return ctx.Err()
	case m := <-reply:
		defer c.exported()
		if m == nil {
			return errors.New("the job failed before its checkpoint was committed; Run returns the cause")
		}
		return read(m)
	}
}

func (c *Coordinator) exported() {
	c.exports.Add(-1)
	c.exporters.Done()
}

// AwaitExports returns once no checkpoint is being read. It follows [Coordinator.Run].
func (c *Coordinator) AwaitExports() { c.exporters.Wait() }

// Close fails the calls of [Coordinator.Export] that still wait, and any later ones.
func (c *Coordinator) Close() { close(c.closed) }
