package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// A roster is the files that a follower reads, oldest first. It keeps track of
// them as they are renamed, copied, truncated and compressed.
type roster struct {
	pattern, dir string
	wholeFiles   bool
	logger       *slog.Logger
	tempDir      string

	trails    []*trail
	serial    int64
	paths     *sync.Map
	saved     snapshot
	rotations rotations

	// archivesRead says that the gzip rotations at the first look are of files that
	// were read before they were compressed, and that no trail was kept of.
	archivesRead bool

	passedOver map[string]bool // the names that have been warned of
}

// A trail is how far one file has been read.
type trail struct {
	entry
	info    os.FileInfo // as last listed; nil after a restart
	size    int64       // of its text then
	changed time.Time   // when info last did

	unread  bool // it may have rows after the mark
	recheck bool // it is not what was listed
	whole   bool // nothing more will be written to it
	warned  bool
}

func (r *roster) path(name string) string { return filepath.Join(r.dir, filepath.FromSlash(name)) }

// update brings the roster in line with the directory.
func (r *roster) update(ctx context.Context, now time.Time) error {
	r.saved = snapshot{}
	for ctx.Err() == nil {
		if err := r.reconcile(now); !errors.Is(err, errMoved) {
			return err
		}
	}
	return ctx.Err()
}

func (r *roster) reconcile(now time.Time) error {
	files, lost, wide, err := r.look()
	if err != nil {
		return err
	}
	fresh, err := r.fresh(files, lost)
	if err != nil {
		return err
	}
	if len(fresh) > 0 || len(lost) > 0 {
		// A file renamed during a listing can be missed, or seen twice, and would
		// then be read again from its start.
		if err := r.confirm(files, fresh, lost, wide); err != nil {
			return err
		}
	}
	compressing, err := r.checkUnread(files, now)
	if err != nil {
		return err
	}
	r.add(fresh, files, lost)
	for _, t := range lost {
		t.unread = false
	}
	if !compressing { // or else their rows may yet turn up
		r.drop(lost, fresh, files)
	}
	for _, f := range files {
		if f.trail != nil {
			r.settle(f.trail, f, now)
		}
	}
	r.rotations, r.archivesRead = r.rotations.inUse(files), false
	return nil
}

// look lists the files, and gives them their trails.
func (r *roster) look() (files []*listed, lost []*trail, wide bool, err error) {
	// A rotated file need not match the pattern.
	for _, wide = range []bool{false, true} {
		if files, err = r.listing(wide); err == nil {
			lost, err = r.match(r.trails, files)
		}
		if err != nil || len(lost) == 0 {
			break
		}
	}
	return files, lost, wide, err
}

// add starts a trail for each fresh file.
func (r *roster) add(fresh, files []*listed, lost []*trail) {
	former := map[string]*trail{} // those that have left their names
	for _, t := range lost {
		former[t.Name] = t
	}
	for _, f := range files {
		if f.trail != nil && f.trail.Name != f.name {
			former[f.trail.Name] = f.trail
		}
	}
	for _, f := range fresh {
		r.serial++
		t := &trail{entry: entry{Serial: r.serial, Name: f.name, Rotated: f.missed}}
		if before := former[f.name]; before != nil && before.Inode == inode(f.info) {
			t.header = before.header
		} else if rotation, ok := r.rotations.of(f.name); ok {
			t.header = headerOf(rotation.Name, files, former)
		}
		if r.archivesRead && f.derived && isGzip(f.name) {
			t.mark = *f.ends
		}
		r.trails, f.trail = append(r.trails, t), t
	}
}

// headerOf returns the CSV header of the file that has a name, or has just left it.
func headerOf(name string, files []*listed, former map[string]*trail) string {
	if t := former[name]; t != nil {
		return t.header
	}
	if i, ok := find(files, name); ok && files[i].trail != nil {
		return files[i].trail.header
	}
	return ""
}

// quietFor is how long something that looks half written stays so before a warning.
const quietFor = time.Minute

// checkUnread reports the files that cannot be read, and whether one is being compressed.
func (r *roster) checkUnread(files []*listed, now time.Time) (compressing bool, _ error) {
	passedOver := map[string]bool{}
	for _, f := range files {
		switch {
		case f.trail != nil || !f.incomplete && !f.unreadable:
			continue
		case f.incomplete && r.wholeFiles && f.matches && !f.derived:
			return false, fmt.Errorf("%s: %w", f.name, errIncomplete)
		case f.incomplete && now.Sub(f.info.ModTime()) < quietFor:
			compressing = true
			continue
		}
		if passedOver[f.name] = true; !r.passedOver[f.name] {
			r.logger.Warn("a compressed file is passed over, with any rows that were not read before it was compressed; only whole .gz files can be followed",
				"file", r.path(f.name))
		}
	}
	r.passedOver = passedOver
	return compressing, nil
}

// settle moves a trail to where its file has been found.
func (r *roster) settle(t *trail, f *listed, now time.Time) {
	if t.info == nil || t.Name != f.name {
		r.paths.Store(t.Serial, r.path(f.name))
	}
	if t.info == nil || t.recheck || !os.SameFile(t.info, f.info) || !unchanged(t.info, f.info) {
		t.recheck, t.whole, t.changed = false, isGzip(f.name), now
		t.unread = !t.whole || t.Offset < f.size || t.Offset == 0
	}
	t.Rotated = t.Rotated || t.Name != f.name
	t.Name = f.name
	if t.found(f.info, f.size); f.size < t.Last.At+int64(t.Last.Size) {
		t.Offset, t.Last = f.size, t.First
	}
	switch quiet := now.Sub(t.changed); {
	case t.whole:
	case t.Rotated && quiet >= rotatedGrace:
		t.whole, t.unread = true, true
	case quiet >= quietFor && !t.warned && t.Offset < f.size:
		t.warned = true
		if open, _ := r.inspect(f, f.endsMidLine); open {
			r.logger.Warn("the last line of a followed file has no line break, so it is not read yet; end it, or set file.Options.WholeFiles if files appear complete",
				"file", r.path(t.Name))
		}
	}
}

// found records the state of the trail's file.
func (t *trail) found(info os.FileInfo, size int64) {
	t.info, t.size, t.Modified, t.Inode = info, size, info.ModTime().UnixNano(), inode(info)
	if t.unread {
		t.Size = size
	}
}

func (f *listed) endsMidLine(text io.ReaderAt) (bool, error) {
	var last [1]byte
	_, err := text.ReadAt(last[:], f.size-1)
	return err == nil && last[0] != '\n', err
}

func (r *roster) drop(lost []*trail, fresh, files []*listed) {
	if len(lost) == 0 {
		return
	}
	var rotated int64 // the largest fresh file that is named after another
	for _, f := range fresh {
		if f.derived {
			rotated = max(rotated, f.size)
		}
	}
	gone := map[*trail]bool{}
	for _, t := range lost {
		gone[t] = true
		r.paths.Delete(t.Serial)
		// A file that no row had been read from starts again under a new trail.
		if _, again := find(files, t.Name); t.Offset < t.Size && (t.Offset > 0 || !again && rotated < t.Size) {
			r.logger.Warn("a followed file was deleted or truncated before all of it was read; keep rotated files for longer, in the same directory",
				"file", r.path(t.Name), "bytes", t.Size-t.Offset)
		}
	}
	r.trails = slices.DeleteFunc(r.trails, func(t *trail) bool { return gone[t] })
}
