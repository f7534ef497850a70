// Package commit writes output files in two phases: rows are staged in a hidden
// file, which a commit renames.
package commit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"unsafe"

	"github.com/millrace-streams/millrace/file/internal/fsutil"
	"github.com/millrace-streams/millrace/internal/cell"
	"github.com/millrace-streams/millrace/internal/runenv"
)

// Until they are committed, a task's files are hidden and end in one of these.
const (
	// A claim file keeps a second sink of the job out of the directory.
	claimSuffix = ".claim"
	// A staged file holds rows. Its name is random, so none is ever reused.
	stagedSuffix = ".staged"
	// A pending marker exists from Prepare until just before the commit. A staged file
	// that is gone while its marker remains was lost, not committed.
	pendingSuffix = ".pending"
)

const receiptVersion = 1

// A receipt describes a prepared file. The output can be moved between runs, so
// Dir serves only to find a file that was left behind.
type receipt struct {
	Version int    `json:"v"`
	Stem    string `json:"stem"` // the hidden name, less its suffix
	Name    string `json:"name"`
	Size    int64  `json:"size"`
	Dir     string `json:"dir,omitzero"`
}

func parseReceipt(text string) (receipt, error) {
	var r receipt
	err := json.Unmarshal([]byte(text), &r)
	switch {
	case r.Version > receiptVersion:
		return r, fmt.Errorf("the saved receipt has format version %d, and this program reads version %d; upgrade Millrace", r.Version, receiptVersion)
	case err != nil || r.Version != receiptVersion || !isFileName(r.Stem) || !isFileName(r.Name):
		return r, fmt.Errorf("the saved receipt %s is not that of a file; use the sink that saved it", cell.Excerpt(text))
	}
	return r, nil
}

func isFileName(name string) bool { return filepath.IsLocal(name) && filepath.Base(name) == name }

// A Format is how the files of one sink are written.
type Format struct {
	Ext    string
	Header []byte // starts each file
	Err    error  // why the row type or the options are unusable

	// Encode appends a row and its line break. Writers call it concurrently.
	Encode func(dst []byte, row unsafe.Pointer) ([]byte, error)
}

// A Sink writes the files of one directory.
type Sink struct {
	Format
	disk disk
	dir  string

	// uncommitted holds the stems that this process has prepared and not yet
	// renamed. For those there is no doubt about what a missing file means.
	uncommitted sync.Map
}

// NewSink returns the sink of a directory, which need not exist yet.
func NewSink(dir string, f Format) *Sink {
	return &Sink{Format: f, disk: osDisk{}, dir: filepath.Clean(dir)}
}

func (s *Sink) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Sink) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("writing to %s: %w", s.dir, err)
}

// create makes dir and its parents, durably.
func (s *Sink) create(dir string) error {
	parent := filepath.Dir(dir)
	err := s.disk.Mkdir(dir)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = s.create(parent); err == nil {
			err = s.disk.Mkdir(dir)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// Whoever made an existing directory may have crashed before this sync.
	if syncErr := s.disk.SyncDir(parent); err == nil || !errors.Is(syncErr, fs.ErrPermission) {
		return syncErr
	}
	return nil
}

func (s *Sink) touch(name string) error {
	f, err := s.disk.Create(s.path(name))
	if err != nil {
		return err
	}
	return f.Close()
}

// Commit gives prepared files their visible names. It may be repeated.
func (s *Sink) Commit(ctx context.Context, receipts []string) error {
	return s.wrap(s.commit(receipts, runenv.Logger(ctx)))
}

// commit publishes by renaming. A link could refuse to overwrite by itself, but
// would leave both names after a crash, and publish the rows twice if a
// consumer then took the committed one away.
func (s *Sink) commit(receipts []string, logger *slog.Logger) error {
	receipts = slices.DeleteFunc(slices.Clone(receipts), func(text string) bool { return text == "" })
	if len(receipts) == 0 {
		return nil
	}
	var due []receipt
	for _, text := range receipts {
		r, err := parseReceipt(text)
		if err != nil {
			return err
		}
		if staged, err := s.isStaged(r, logger); err != nil {
			return err
		} else if staged {
			due = append(due, r)
		}
	}
	for _, r := range due {
		if err := fsutil.IgnoreMissing(s.disk.Remove(s.path(r.Stem + pendingSuffix))); err != nil {
			return err
		}
	}
	// No marker may outlast its rename. With nothing due, this sync completes
	// a commit that was interrupted before its own.
	if err := fsutil.IgnoreMissing(s.disk.SyncDir(s.dir)); err != nil || len(due) == 0 {
		return err
	}
	for _, r := range due {
		if err := s.publish(r); err != nil && !s.isPublished(r) {
			return err
		}
		s.uncommitted.Delete(r.Stem)
	}
	return s.disk.SyncDir(s.dir)
}

func (s *Sink) publish(r receipt) error {
	if _, err := s.disk.Size(s.path(r.Name)); err == nil {
		return fmt.Errorf("%s already exists, and a commit never overwrites; move it away and run again", r.Name)
	} else if fsutil.IgnoreMissing(err) != nil {
		return err
	}
	return s.disk.Rename(s.path(r.Stem+stagedSuffix), s.path(r.Name))
}

// isPublished reports whether a prepared file has been renamed, as by a run that is
// about to take the job over.
func (s *Sink) isPublished(r receipt) bool {
	if _, err := s.disk.Size(s.path(r.Stem + stagedSuffix)); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	size, err := s.disk.Size(s.path(r.Name))
	return err == nil && size == r.Size
}

// isStaged reports whether a prepared file awaits its commit, and fails if it
// is damaged or lost.
func (s *Sink) isStaged(r receipt, logger *slog.Logger) (bool, error) {
	const remedy = "restore it, or start again with a new state directory"
	staged := r.Stem + stagedSuffix
	size, err := s.disk.Size(s.path(staged))
	if err == nil && size != r.Size {
		return false, fmt.Errorf("the prepared file %s has %d bytes instead of %d; %s", staged, size, r.Size, remedy)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	if s.isPublished(r) {
		s.uncommitted.Delete(r.Stem)
		return false, nil
	}
	_, err = s.disk.Size(s.path(r.Stem + pendingSuffix))
	if _, ours := s.uncommitted.Load(r.Stem); ours || err == nil {
		return false, fmt.Errorf("the prepared file %s was removed before it could be committed as %s; %s", staged, r.Name, remedy)
	}
	if fsutil.IgnoreMissing(err) != nil {
		return false, err
	}
	if _, err = s.disk.Size(s.path(r.Name)); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if _, err := s.disk.Size(filepath.Join(r.Dir, staged)); err == nil && r.Dir != "" {
		return false, fmt.Errorf("the last run left rows uncommitted in %s; run once more with that directory, or move its hidden files to this one", r.Dir)
	}
	logger.Warn("an output file of the last checkpoint is gone; assuming that it was committed and then moved or deleted", "file", s.path(r.Name))
	return false, nil
}

func (s *Sink) check(job string) error {
	if !isFileName(job) {
		return fmt.Errorf("the job id %q is not fit for a file name", job)
	}
	return s.Err
}

// Discard removes the files that a job has not committed.
func (s *Sink) Discard(_ context.Context, job string) error {
	if err := s.check(job); err != nil {
		return s.wrap(err)
	}
	return s.wrap(s.discard(job))
}

func (s *Sink) discard(job string) error {
	names, err := s.disk.List(s.dir)
	if err != nil {
		return fsutil.IgnoreMissing(err)
	}
	ours := regexp.MustCompile(`^\.` + regexp.QuoteMeta(job) + `\.\d+(\.[A-Z2-7]{26,})?` +
		regexp.QuoteMeta(s.Ext) + `(\` + claimSuffix + `|\` + stagedSuffix + `|\` + pendingSuffix + `)$`)
	for _, name := range names {
		if ours.MatchString(name) {
			if err := fsutil.IgnoreMissing(s.disk.Remove(s.path(name))); err != nil {
				return err
			}
		}
	}
	s.uncommitted.Clear()
	return nil
}
