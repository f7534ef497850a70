package file

import (
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A matching gives trails their files. Each step finds its candidates in an index,
// so that the work does not grow with the square of the files.
type matching struct {
	*roster
	files []*listed
	lost  []*trail // those that have no file yet
	err   error
}

// match sets the trail of each file that has one, and returns the trails that are
// left. The surest signs are tried first, for all trails.
func (r *roster) match(trails []*trail, files []*listed) (lost []*trail, err error) {
	m := &matching{roster: r, files: files, lost: slices.Clone(trails)}
	named := func(t *trail) []*listed {
		if i, ok := find(files, t.Name); ok {
			return files[i : i+1]
		}
		return nil
	}
	m.claim(named, r.isSame)
	m.claim(m.byInode(), r.isSame)
	m.claim(named, r.isRestored)
	byFirstRow := m.byFirstRow()
	m.claim(byFirstRow, r.isCopy)
	m.claim(byFirstRow, r.isEarlierCopy)
	m.claim(named, isUntouched)
	m.claim(m.byTime(), isUntouched)
	m.claim(named, func(t *trail, _ *listed) (bool, error) { return t.Offset == 0 && t.info == nil && t.Rotated, nil })
	return m.lost, m.err
}

// find searches a listing, which is in the order of its names.
func find(files []*listed, name string) (int, bool) {
	return slices.BinarySearchFunc(files, name, func(f *listed, name string) int { return strings.Compare(f.name, name) })
}

// claim gives each lost trail the first free candidate that passes a test.
func (m *matching) claim(candidates func(*trail) []*listed, test func(*trail, *listed) (bool, error)) {
	m.lost = slices.DeleteFunc(m.lost, func(t *trail) (found bool) {
		for _, f := range candidates(t) {
			if f.trail != nil || m.err != nil {
				continue
			}
			if found, m.err = test(t, f); found {
				f.trail = t
				break
			}
		}
		return found
	})
}

// An index is the free files by some key.
type index[K comparable] map[K][]*listed

func indexOf[K comparable](m *matching, key func(os.FileInfo) K) index[K] {
	files := index[K]{}
	for _, f := range m.files {
		if f.trail == nil && len(m.lost) > 0 {
			files[key(f.info)] = append(files[key(f.info)], f)
		}
	}
	return files
}

// at passes over the files at the front that have been claimed since.
func (x index[K]) at(key K) []*listed {
	for len(x[key]) > 0 && x[key][0].trail != nil {
		x[key] = x[key][1:]
	}
	return x[key]
}

func (m *matching) byInode() func(*trail) []*listed {
	files := indexOf(m, inode)
	return func(t *trail) []*listed {
		if t.info == nil {
			return nil
		}
		return files.at(inode(t.info))
	}
}

func (m *matching) byTime() func(*trail) []*listed {
	files := indexOf(m, func(info os.FileInfo) [2]int64 { return [2]int64{info.ModTime().UnixNano(), info.Size()} })
	return func(t *trail) []*listed {
		if t.Offset > 0 {
			return nil
		}
		return files.at([2]int64{t.Modified, t.Size})
	}
}

// byFirstRow opens each free file once, and samples it wherever a lost trail has its first row.
func (m *matching) byFirstRow() func(*trail) []*listed {
	places, stems := map[sample]bool{}, map[string]bool{}
	for _, t := range m.lost {
		if t.Offset > 0 {
			places[sample{At: t.First.At, Size: t.First.Size}], stems[stem(unzipped(t.Name))] = true, true
		}
	}
	files := index[sample]{}
	for _, f := range m.files {
		if len(places) == 0 || m.err != nil {
			break
		}
		related := f.matches || stems[f.name]
		for prefix := range prefixes(f.name) {
			related = related || stems[prefix]
		}
		if f.trail != nil || !related {
			continue
		}
		_, m.err = m.inspect(f, func(text io.ReaderAt) (bool, error) {
			for place := range places {
				s, err := sampleOf(text, place.At, place.Size)
				if err != nil {
					return false, err
				}
				if s.Size == place.Size {
					files[s] = append(files[s], f)
				}
			}
			return true, nil
		})
	}
	return func(t *trail) []*listed { return files.at(t.First) }
}

// isSame recognises a file that has at most grown or been renamed.
func (r *roster) isSame(t *trail, f *listed) (bool, error) {
	switch {
	case t.info == nil || !os.SameFile(t.info, f.info) || isGzip(t.Name) != isGzip(f.name):
		return false, nil
	case !t.recheck && unchanged(t.info, f.info):
		f.size = t.size
		return true, nil
	case t.Offset == 0 && !f.matches && f.name != t.Name && !akin(f.name, t.Name):
		// The system may give a new file the number of a deleted one.
		return false, nil
	case t.Offset == 0 && !isGzip(f.name):
		return true, nil
	}
	return r.inspect(f, t.fits)
}

// isRestored recognises a file by its name and rows, as after a restart or an edit.
func (r *roster) isRestored(t *trail, f *listed) (bool, error) {
	if t.Offset == 0 {
		return false, nil
	}
	return r.inspect(f, t.fits)
}

// isCopy recognises a file by its rows: renamed during a stop, compressed, or
// copied before a truncation.
func (r *roster) isCopy(t *trail, f *listed) (bool, error) {
	if !f.matches && !akin(f.name, t.Name) {
		return false, nil
	}
	return r.inspect(f, t.fits)
}

// isEarlierCopy recognises a copy that lacks the last rows read from its original.
func (r *roster) isEarlierCopy(t *trail, f *listed) (bool, error) {
	if f.size >= t.Offset || !derived(f.name, t.Name) {
		return false, nil
	}
	return r.inspect(f, t.First.fits)
}

// isUntouched recognises, after a restart, a file that no row has been read from.
func isUntouched(t *trail, f *listed) (bool, error) {
	return t.Offset == 0 && t.info == nil && t.Size > 0 && f.size == t.Size && f.info.ModTime().UnixNano() == t.Modified &&
		(f.matches || akin(f.name, t.Name)), nil
}

const separators = ".-_"

// derived reports whether name is what a rotation could make of original, such
// as app.log.1 or app-2024.log of app.log.
func derived(name, original string) bool {
	rest, ok := strings.CutPrefix(name, stem(original))
	return ok && len(name) > len(original) && strings.ContainsRune(separators, rune(rest[0]))
}

// akin reports whether a file that had the name former may have been rotated to name.
func akin(name, former string) bool {
	return derived(name, unzipped(former)) || stem(unzipped(name)) == stem(unzipped(former))
}

func stem(name string) string { return strings.TrimSuffix(name, filepath.Ext(name)) }

// prefixes yields the stems that a name could be derived from.
func prefixes(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(name) {
			if strings.IndexByte(separators, name[i]) >= 0 && !yield(name[:i]) {
				return
			}
		}
	}
}
