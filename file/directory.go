package file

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

	"github.com/millrace-streams/millrace/internal/runenv"
)

// Until they are committed, a task's files are hidden and end in one of these.
const (
	// A claim keeps a second sink of the job out of the directory.
	claimSuffix = ".claim"
	// A staged file holds rows. Its name is random, so none is ever reused.
	stagedSuffix = ".staged"
	// A witness exists from Prepare until just before the commit. A staged file
	// that is gone while its witness remains was lost, not committed.
	witnessSuffix = ".pending"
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
		return r, fmt.Errorf("the saved receipt %s is not that of a file; use the sink that saved it", excerpt(text))
	}
	return r, nil
}

func isFileName(name string) bool { return filepath.IsLocal(name) && filepath.Base(name) == name }

// A directory is the committing side of a sink.
type directory struct {
	disk disk
	dir  string
	ext  string

	// uncommitted holds the stems that this process has prepared and not yet
	// renamed. For those there is no doubt about what a missing file means.
	uncommitted sync.Map
}

func newDirectory(dir, ext string) *directory {
	return &directory{disk: osDisk{}, dir: filepath.Clean(dir), ext: ext}
}

func (d *directory) path(name string) string { return filepath.Join(d.dir, name) }

func (d *directory) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("writing to %s: %w", d.dir, err)
}

// create makes dir and its parents, durably.
func (d *directory) create(dir string) error {
	parent := filepath.Dir(dir)
	err := d.disk.Mkdir(dir)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = d.create(parent); err == nil {
			err = d.disk.Mkdir(dir)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// Whoever made an existing directory may have crashed before this sync.
	if syncErr := d.disk.SyncDir(parent); err == nil || !errors.Is(syncErr, fs.ErrPermission) {
		return syncErr
	}
	return nil
}

func (d *directory) touch(name string) error {
	f, err := d.disk.Create(d.path(name))
	if err != nil {
		return err
	}
	return f.Close()
}

func (d *directory) Commit(ctx context.Context, receipts []string) error {
	return d.wrap(d.commit(receipts, runenv.Logger(ctx)))
}

// commit publishes by renaming. A link could refuse to overwrite by itself, but
// would leave both names after a crash, and publish the rows twice if a
// consumer then took the committed one away.
func (d *directory) commit(receipts []string, logger *slog.Logger) error {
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
		if staged, err := d.isStaged(r, logger); err != nil {
			return err
		} else if staged {
			due = append(due, r)
		}
	}
	for _, r := range due {
		if err := ignoreMissing(d.disk.Remove(d.path(r.Stem + witnessSuffix))); err != nil {
			return err
		}
	}
	// No witness may outlast its rename. With nothing due, this sync completes
	// a commit that was interrupted before its own.
	if err := ignoreMissing(d.disk.SyncDir(d.dir)); err != nil || len(due) == 0 {
		return err
	}
	for _, r := range due {
		if _, err := d.disk.Size(d.path(r.Name)); err == nil {
			return fmt.Errorf("%s already exists, and a commit never overwrites; move it away and run again", r.Name)
		} else if ignoreMissing(err) != nil {
			return err
		}
		if err := d.disk.Rename(d.path(r.Stem+stagedSuffix), d.path(r.Name)); err != nil {
			return err
		}
		d.uncommitted.Delete(r.Stem)
	}
	return d.disk.SyncDir(d.dir)
}

// isStaged reports whether a prepared file awaits its commit, and fails if it
// is damaged or lost.
func (d *directory) isStaged(r receipt, logger *slog.Logger) (bool, error) {
	const remedy = "restore it, or start again with a new state directory"
	staged := r.Stem + stagedSuffix
	size, err := d.disk.Size(d.path(staged))
	if err == nil && size != r.Size {
		return false, fmt.Errorf("the prepared file %s has %d bytes instead of %d; %s", staged, size, r.Size, remedy)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	_, err = d.disk.Size(d.path(r.Stem + witnessSuffix))
	if _, ours := d.uncommitted.Load(r.Stem); ours || err == nil {
		return false, fmt.Errorf("the prepared file %s was removed before it could be committed as %s; %s", staged, r.Name, remedy)
	}
	if ignoreMissing(err) != nil {
		return false, err
	}
	if _, err = d.disk.Size(d.path(r.Name)); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if _, err := d.disk.Size(filepath.Join(r.Dir, staged)); err == nil && r.Dir != "" {
		return false, fmt.Errorf("the last run left rows uncommitted in %s; run once more with that directory, or move its hidden files to this one", r.Dir)
	}
	logger.Warn("an output file of the last checkpoint is gone; assuming that it was committed and then moved or deleted", "file", d.path(r.Name))
	return false, nil
}

func (d *directory) discard(job string) error {
	names, err := d.disk.List(d.dir)
	if err != nil {
		return ignoreMissing(err)
	}
	ours := regexp.MustCompile(`^\.` + regexp.QuoteMeta(job) + `\.\d+(\.[A-Z2-7]{26,})?` +
		regexp.QuoteMeta(d.ext) + `(\` + claimSuffix + `|\` + stagedSuffix + `|\` + witnessSuffix + `)$`)
	for _, name := range names {
		if ours.MatchString(name) {
			if err := ignoreMissing(d.disk.Remove(d.path(name))); err != nil {
				return err
			}
		}
	}
	d.uncommitted.Clear()
	return nil
}
