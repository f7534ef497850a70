package lsm

import (
	"bytes"
	"slices"
)

// A prefixSet is prefixes in order, none of which starts with another.
type prefixSet [][]byte

// add keeps prefix itself.
func (s *prefixSet) add(prefix []byte) {
	if s.covers(prefix) {
		return
	}
	first, _ := slices.BinarySearchFunc(*s, prefix, bytes.Compare)
	end := first
	for end < len(*s) && bytes.HasPrefix((*s)[end], prefix) {
		end++
	}
	*s = slices.Replace(*s, first, end, prefix)
}

func (s prefixSet) covers(key []byte) bool {
	if len(s) == 0 {
		return false
	}
	_, ok := s.covering(key)
	return ok
}

// covering returns the prefix that key starts with.
func (s prefixSet) covering(key []byte) (prefix []byte, ok bool) {
	i, found := slices.BinarySearchFunc(s, key, bytes.Compare)
	if !found {
		i--
	}
	if i < 0 || !bytes.HasPrefix(key, s[i]) {
		return nil, false
	}
	return s[i], true
}

// successor returns the least key above all that start with prefix, or nil if there is none.
func successor(prefix []byte) []byte {
	for n := len(prefix) - 1; n >= 0; n-- {
		if prefix[n] != 0xff {
			return append(slices.Clip(prefix[:n]), prefix[n]+1)
		}
	}
	return nil
}

// sharedPrefix returns the length of what two keys start with.
func sharedPrefix(a, b []byte) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
