package file

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// errMoved says that a listing is out of date.
var errMoved = errors.New("the file has moved")

// A listed file is one that a follower has seen in its directory.
type listed struct {
	name    string
	info    os.FileInfo
	size    int64 // of its text; for a gzip file, only once it has been inspected
	matches bool  // the pattern
	trail   *trail

	// These are for a file with no trail.
	missed     bool // it is a rotation that is to be read although it does not match
	derived    bool // it is named after another
	incomplete bool // see errIncomplete
	unreadable bool // it is compressed, and not with gzip
	ends       *mark
}

// listing returns the files that match the pattern, have a trail's name or are
// rotations, and if wide, also those beside them. They are in the order of their names.
func (r *roster) listing(wide bool) ([]*listed, error) {
	paths := []string{r.pattern}
	if _, literal := fixedDir(r.pattern); !literal {
		var err error
		if paths, err = glob(r.dir, r.pattern); err != nil {
			return nil, err
		}
	}
	matches, dirs := map[string]bool{}, map[string]bool{}
	for _, t := range r.trails {
		matches[r.path(t.Name)] = false
		if wide {
			dirs[filepath.Dir(r.path(t.Name))] = true
		}
	}
	for _, rotation := range r.rotations.all() {
		dirs[filepath.Dir(r.path(rotation.Name))] = true
	}
	for dir := range dirs {
		entries, err := os.ReadDir(dir)
		if ignoreMissing(err) != nil {
			return nil, err
		}
		within, err := filepath.Rel(r.dir, dir)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if _, rotated := r.rotations.of(filepath.ToSlash(filepath.Join(within, e.Name()))); wide || rotated {
				matches[filepath.Join(dir, e.Name())] = false
			}
		}
	}
	for _, path := range paths {
		matches[filepath.Clean(path)] = true
	}
	var files []*listed
	for path := range matches {
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) || err != nil && !matches[path] || err == nil && !info.Mode().IsRegular() {
			continue
		} else if err != nil {
			return nil, err
		}
		name, err := filepath.Rel(r.dir, path)
		if err != nil {
			return nil, err
		}
		files = append(files, &listed{name: filepath.ToSlash(name), info: info, size: info.Size(), matches: matches[path]})
	}
	slices.SortFunc(files, func(a, b *listed) int { return strings.Compare(a.name, b.name) })
	return files, nil
}

// confirm returns errMoved if a second listing casts doubt on which files are fresh
// or which trails lost. In a busy directory others come and go all the time.
func (r *roster) confirm(files, fresh []*listed, lost []*trail, wide bool) error {
	again, err := r.listing(wide)
	if err != nil {
		return err
	}
	byInode := map[uint64][]*listed{}
	for _, f := range fresh {
		byInode[inode(f.info)] = append(byInode[inode(f.info)], f)
	}
	// A fresh rotation may be made of any file that has gone.
	rotated := slices.ContainsFunc(fresh, func(f *listed) bool { return f.derived || f.missed })
	for _, f := range files {
		if i, ok := find(again, f.name); ok {
			if now := again[i].info; !os.SameFile(f.info, now) || now.Size() < f.info.Size() {
				return errMoved
			}
		} else if rotated || slices.ContainsFunc(byInode[inode(f.info)], func(g *listed) bool { return os.SameFile(f.info, g.info) }) {
			return errMoved
		}
	}
	added := slices.DeleteFunc(again, func(f *listed) bool {
		_, known := find(files, f.name)
		return known
	})
	still, err := r.match(lost, added)
	if err == nil && (len(still) < len(lost) || slices.ContainsFunc(added, func(f *listed) bool { return f.incomplete })) {
		return errMoved
	}
	return err
}

func unchanged(a, b os.FileInfo) bool { return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) }
