// Package fsutil matches paths, and has the small helpers that the other file
// packages share.
package fsutil

import (
	"errors"
	"io/fs"
	"os"
	"slices"
)

// Ignore returns err, or nil if it wraps one of the harmless errors.
func Ignore(err error, harmless ...error) error {
	if slices.ContainsFunc(harmless, func(target error) bool { return errors.Is(err, target) }) {
		return nil
	}
	return err
}

// IgnoreMissing returns err, or nil if it says that a file does not exist.
func IgnoreMissing(err error) error { return Ignore(err, fs.ErrNotExist) }

// Unchanged reports whether a file has kept its size and its time.
func Unchanged(a, b os.FileInfo) bool { return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) }

// CreateTemp makes a file in a run's temporary directory, or if dir is empty in the system's.
func CreateTemp(dir string) (*os.File, error) {
	if dir != "" {
		if err := os.MkdirAll(dir, 0o750); err != nil {
			return nil, err
		}
	}
	return os.CreateTemp(dir, "millrace-text-")
}
