package file

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// fixedDir returns the directory that partition names are relative to, and
// whether the pattern is a plain path. Whatever exists is taken literally.
func fixedDir(pattern string) (dir string, literal bool) { return baseDir(pattern), isPlain(pattern) }

func baseDir(pattern string) string {
	dir := filepath.Dir(pattern)
	for !isPlain(dir) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return dir
}

func isPlain(path string) bool {
	if !strings.ContainsAny(path, "*?[") {
		return true
	}
	_, err := os.Lstat(path)
	return err == nil
}

// glob matches the part of pattern below dir. Unlike [filepath.Glob], it
// reports a directory that it cannot read, and like a shell it passes over
// hidden files, such as a sink's uncommitted ones.
func glob(dir, pattern string) ([]string, error) {
	rest, err := filepath.Rel(dir, pattern)
	if err != nil {
		return nil, err
	}
	paths := []string{dir}
	for part := range strings.SplitSeq(rest, string(filepath.Separator)) {
		if _, err := filepath.Match(part, ""); err != nil {
			return nil, err
		}
		var matches []string
		for _, parent := range paths {
			if info, err := os.Stat(parent); errors.Is(err, os.ErrNotExist) || err == nil && !info.IsDir() {
				continue
			}
			entries, err := os.ReadDir(parent)
			if err != nil {
				return nil, err
			}
			for _, entry := range entries {
				name := entry.Name()
				if ok, _ := filepath.Match(part, name); ok && (name[0] != '.' || part[0] == '.') {
					matches = append(matches, filepath.Join(parent, name))
				}
			}
		}
		paths = matches
	}
	return paths, nil
}

func relativeTo(path string) string {
	wd, err := os.Getwd()
	if err != nil || filepath.IsAbs(path) {
		return ""
	}
	return ", which is relative to " + wd
}
