package file

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// errMoved says that a listing is out of date.
var errMoved = errors.New("the file has moved")

// A listed file is one that a follower has seen in its directory.
type listed struct {
	name    string
	info    os.FileInfo
	matches bool // the pattern
	taken   bool // by a trail
}

// listing returns the files that match the pattern or have a trail's name, and
// if wide, also those beside them.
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
	for dir := range dirs {
		entries, err := os.ReadDir(dir)
		if ignoreMissing(err) != nil {
			return nil, err
		}
		for _, e := range entries {
			matches[filepath.Join(dir, e.Name())] = false
		}
	}
	for _, path := range paths {
		matches[filepath.Clean(path)] = true
	}
	var files []*listed
	for _, path := range slices.Sorted(maps.Keys(matches)) {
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
		files = append(files, &listed{name: filepath.ToSlash(name), info: info, matches: matches[path]})
	}
	return files, nil
}

// confirm returns errMoved unless a second listing has the same files, none of
// them shorter. If exact, it must have no others.
func (r *roster) confirm(files []*listed, wide, exact bool) error {
	again, err := r.listing(wide)
	if err != nil {
		return err
	}
	now := map[string]os.FileInfo{}
	for _, f := range again {
		now[f.name] = f.info
	}
	if exact && len(again) != len(files) || slices.ContainsFunc(files, func(f *listed) bool {
		return !os.SameFile(f.info, now[f.name]) || now[f.name].Size() < f.info.Size()
	}) {
		return errMoved
	}
	return nil
}

func unchanged(a, b os.FileInfo) bool { return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) }

// inspect calls test with a listed file.
func (r *roster) inspect(f *listed, test func(*os.File) (bool, error)) (bool, error) {
	file, err := openListed(r.path(f.name), f.info)
	if err != nil {
		return false, err
	}
	ok, err := test(file)
	return ok, errors.Join(err, file.Close())
}

// openListed returns errMoved if the path no longer leads to the same file.
func openListed(path string, want os.FileInfo) (*os.File, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errMoved
	} else if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !os.SameFile(info, want) {
		err = errMoved
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
