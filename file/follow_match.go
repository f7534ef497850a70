package file

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// match finds the file of each trail that still has one, and marks it taken. The
// surest signs are tried first, for all trails.
func (r *roster) match(files []*listed) (map[*trail]*listed, error) {
	homes, byName := map[*trail]*listed{}, map[string][]*listed{}
	for i, f := range files {
		byName[f.name] = files[i : i+1]
	}
	for _, test := range []func(*trail, *listed) (bool, error){r.isSame, r.isRestored, r.isCopy, r.isEarlierCopy} {
		for _, t := range r.trails {
			// Nearly always a file is where it was, which saves a search.
			for _, candidates := range [...][]*listed{byName[t.Name], files} {
				if homes[t] != nil {
					break
				}
				if f, err := claim(t, candidates, test); err != nil {
					return nil, err
				} else if f != nil {
					homes[t] = f
				}
			}
		}
	}
	return homes, nil
}

func claim(t *trail, files []*listed, test func(*trail, *listed) (bool, error)) (*listed, error) {
	for _, f := range files {
		if f.taken {
			continue
		}
		var err error
		if f.taken, err = test(t, f); f.taken || err != nil {
			return f, err
		}
	}
	return nil, nil
}

// isSame recognises a file that has at most grown or been renamed.
func (r *roster) isSame(t *trail, f *listed) (bool, error) {
	switch {
	case t.info == nil || !os.SameFile(t.info, f.info):
		return false, nil
	case !t.recheck && unchanged(t.info, f.info):
		return true, nil
	case t.Offset == 0:
		// The system may give a new file the number of a deleted one.
		return f.matches || f.name == t.Name || derived(f.name, t.Name), nil
	}
	return r.inspect(f, t.fits)
}

// isRestored recognises a file by its name and rows, as after a restart or an edit.
func (r *roster) isRestored(t *trail, f *listed) (bool, error) {
	if f.name != t.Name || t.Offset == 0 && (t.info != nil || !t.Rotated) {
		return false, nil
	}
	return r.inspect(f, t.fits)
}

// isCopy recognises a file by its rows: renamed during a stop, or copied before
// a truncation.
func (r *roster) isCopy(t *trail, f *listed) (bool, error) {
	if t.Offset == 0 || !f.matches && !derived(f.name, t.Name) && stem(f.name) != stem(t.Name) {
		return false, nil
	}
	return r.inspect(f, t.fits)
}

// isEarlierCopy recognises a copy that lacks the last rows read from its original.
func (r *roster) isEarlierCopy(t *trail, f *listed) (bool, error) {
	if f.info.Size() >= t.Offset || !derived(f.name, t.Name) {
		return false, nil
	}
	return r.inspect(f, t.First.fits)
}

// fresh returns the files that are new, oldest first.
func (r *roster) fresh(files []*listed) (fresh []*listed, err error) {
	for _, f := range files {
		if f.taken || !f.matches {
			continue
		}
		if skip, err := r.repeats(f, files); err != nil {
			return nil, err
		} else if !skip {
			fresh = append(fresh, f)
		}
	}
	slices.SortStableFunc(fresh, func(a, b *listed) int {
		// File times are coarse, and a rotated file is older than its successor.
		switch order := a.info.ModTime().Compare(b.info.ModTime()); {
		case order == 0 && derived(a.name, b.name):
			return -1
		case order == 0 && derived(b.name, a.name):
			return 1
		default:
			return order
		}
	})
	return fresh, nil
}

// repeats reports whether f is named after another file and holds nothing new:
// a compressed rotation, or a copy whose original is yet to be truncated.
func (r *roster) repeats(f *listed, files []*listed) (bool, error) {
	for _, original := range files {
		if !original.matches || !derived(f.name, original.name) {
			continue
		}
		size := f.info.Size()
		if size == 0 || slices.Contains([]string{".gz", ".bz2", ".xz", ".zst"}, filepath.Ext(f.name)) {
			return true, nil
		}
		var ends mark
		if _, err := r.inspect(f, func(file *os.File) (_ bool, err error) {
			n := min(size, 4<<10)
			if ends.First, err = sampleOf(file, 0, int(n)); err == nil {
				ends.Last, err = sampleOf(file, size-n, int(n))
			}
			return true, err
		}); err != nil {
			return false, err
		}
		if same, err := r.inspect(original, ends.fits); same || err != nil {
			return same, err
		}
		// The original may have been truncated since it was matched, which makes
		// this the file of its trail.
		if i := slices.IndexFunc(r.trails, func(t *trail) bool { return t.Name == original.name }); i >= 0 && original.taken {
			if t := r.trails[i]; t.info != nil && os.SameFile(t.info, original.info) {
				if ok, err := r.inspect(original, t.fits); !ok {
					t.recheck = true
					return false, cmp.Or(err, errMoved)
				}
			}
		}
	}
	return false, nil
}

// derived reports whether name is what a rotation could make of original, such
// as app.log.1 or app-2024.log of app.log.
func derived(name, original string) bool {
	rest, ok := strings.CutPrefix(name, stem(original))
	return ok && len(name) > len(original) && strings.ContainsRune(".-_", rune(rest[0]))
}

func stem(name string) string { return strings.TrimSuffix(name, filepath.Ext(name)) }
