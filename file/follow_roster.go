package file

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// A roster is the files that a follower reads, oldest first. It keeps track of
// them as they are renamed, copied and truncated.
type roster struct {
	pattern, dir string
	trails       []*trail
	serial       int64
	paths        *sync.Map
}

// A trail is how far one file has been read.
type trail struct {
	entry
	info    os.FileInfo // as last listed; nil after a restart
	changed time.Time   // when info last did

	unread  bool // it may have rows after the mark
	recheck bool // it is not what was listed
	whole   bool // nothing more will be written to it
	warned  bool
}

func (r *roster) path(name string) string { return filepath.Join(r.dir, filepath.FromSlash(name)) }

// update brings the roster in line with the directory.
func (r *roster) update(ctx context.Context, now time.Time) error {
	for ctx.Err() == nil {
		if err := r.reconcile(now); !errors.Is(err, errMoved) {
			return err
		}
	}
	return ctx.Err()
}

func (r *roster) reconcile(now time.Time) error {
	files, err := r.listing(false)
	if err != nil {
		return err
	}
	homes, err := r.match(files)
	if err != nil {
		return err
	}
	wide := len(homes) < len(r.trails)
	if wide {
		// A rotated file need not match the pattern.
		if files, err = r.listing(true); err != nil {
			return err
		}
		if homes, err = r.match(files); err != nil {
			return err
		}
	}
	fresh, err := r.fresh(files)
	if err != nil {
		return err
	}
	if len(fresh) > 0 || len(homes) < len(r.trails) {
		// A file renamed during a listing can be missed, or seen twice, and would
		// then be read again from its start.
		if err := r.confirm(files, wide, len(homes) < len(r.trails)); err != nil {
			return err
		}
	}

	r.trails = slices.DeleteFunc(r.trails, func(t *trail) bool {
		if homes[t] == nil {
			r.drop(t)
		}
		return homes[t] == nil
	})
	for _, f := range fresh {
		r.serial++
		t := &trail{entry: entry{Serial: r.serial, Name: f.name}}
		r.trails, homes[t] = append(r.trails, t), f
	}
	for _, t := range r.trails {
		r.settle(t, homes[t], now)
	}
	return nil
}

// settle moves a trail to where its file has been found.
func (r *roster) settle(t *trail, f *listed, now time.Time) {
	if t.info == nil || t.Name != f.name {
		r.paths.Store(t.Serial, r.path(f.name))
	}
	if t.info == nil || t.recheck || !os.SameFile(t.info, f.info) || !unchanged(t.info, f.info) {
		t.unread, t.recheck, t.whole, t.changed = true, false, false, now
	}
	t.Rotated = t.Rotated || t.Name != f.name
	if t.Name, t.info = f.name, f.info; f.info.Size() < t.Last.At+int64(t.Last.Size) {
		t.Offset, t.Last = f.info.Size(), t.First
	}
	switch quiet := now.Sub(t.changed); {
	case t.whole:
	case t.Rotated && quiet >= rotatedGrace:
		t.whole, t.unread = true, true
	case quiet >= time.Minute && !t.warned:
		t.warned = true
		if open, _ := r.inspect(f, endsMidLine); open && t.Offset < f.info.Size() {
			slog.Warn("the last line of a followed file has no line break, so it is not read yet; end it, or set file.Options.WholeFiles if files appear complete",
				"file", r.path(t.Name))
		}
	}
}

func endsMidLine(file *os.File) (bool, error) {
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n', err
}

func (r *roster) drop(t *trail) {
	r.paths.Delete(t.Serial)
	if t.info != nil && t.recheck && t.Offset < t.info.Size() {
		slog.Warn("a followed file was deleted or truncated before all of it was read; keep rotated files for longer, in the same directory",
			"file", r.path(t.Name), "bytes", t.info.Size()-t.Offset)
	}
}
