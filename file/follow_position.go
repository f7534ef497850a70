package file

import (
	"encoding/json"
	"fmt"
	"slices"
)

// Version 1 passed over gzip files that were named after others.
const followVersion = 2

// A followPosition is the marks of all the files that are being followed.
type followPosition struct {
	Version   int        `json:"follow"`
	Serial    int64      `json:"serial"` // the highest given out
	Headers   []string   `json:"headers,omitzero"`
	Rotations []rotation `json:"rotations,omitempty"`
	Files     []entry    `json:"files"`
}

// An entry is what is saved of one file.
type entry struct {
	Serial   int64  `json:"serial"`
	Name     string `json:"name"`
	Rotated  bool   `json:"rotated,omitzero"`
	Modified int64  `json:"modified,omitzero"` // in Unix nanoseconds
	Size     int64  `json:"size,omitzero"`     // of its text, while some of that is unread
	Zeros    int64  `json:"zeros,omitzero"`    // the bytes before its text
	Inode    uint64 `json:"inode,omitzero"`
	Header   int    `json:"header,omitzero"` // counts from 1 in Headers
	mark

	header string // the line that its CSV header has, or had before a truncation
}

// A snapshot is a position that costs nothing to take: the entries as they once
// were, and a log of their changes. Neither is ever overwritten.
type snapshot struct {
	base    *followPosition
	changes []change
}

// A change replaces one of a position's Files.
type change struct {
	index int
	entry
}

func (r *roster) snapshot() snapshot {
	if r.saved.base == nil {
		p := &followPosition{Version: followVersion, Serial: r.serial, Rotations: r.rotations.all(), Files: make([]entry, len(r.trails))}
		if r.archivesRead {
			p.Version = 1
		}
		for i, t := range r.trails {
			p.Files[i] = t.entry
		}
		r.saved = snapshot{base: p}
	}
	return r.saved
}

// note records a change of the trail at an index.
func (r *roster) note(i int) {
	if r.saved.base == nil || len(r.saved.changes) > len(r.trails)/4 {
		r.saved = snapshot{}
	} else {
		r.saved.changes = append(r.saved.changes, change{i, r.trails[i].entry})
	}
}

func (s snapshot) position() followPosition {
	p := *s.base
	p.Files = slices.Clone(p.Files)
	for _, c := range s.changes {
		p.Files[c.index] = c.entry
	}
	return p
}

// String may change p's Files.
func (p followPosition) String() string {
	numbers := map[string]int{"": 0}
	for i := range p.Files {
		e := &p.Files[i]
		if _, ok := numbers[e.header]; !ok {
			p.Headers = append(p.Headers, e.header)
			numbers[e.header] = len(p.Headers)
		}
		if e.Header = numbers[e.header]; e.Header == 0 {
			e.Inode = 0 // it serves only to hand a header on
		}
	}
	text, _ := json.Marshal(p) // numbers and strings never fail
	return string(text)
}

func (r *roster) restore(position string) error {
	r.rotations = rotations{}
	if position == "" {
		return nil
	}
	var p followPosition
	switch err := json.Unmarshal([]byte(position), &p); {
	case p.Version > followVersion:
		return fmt.Errorf("the saved position has format version %d, and this program reads version %d; upgrade Millrace", p.Version, followVersion)
	case err != nil || p.Version < 1:
		return fmt.Errorf("the saved position %s is not that of followed files; use the source that saved it, or a new state directory", excerpt(position))
	}
	r.serial, r.archivesRead = p.Serial, p.Version == 1
	for _, rotation := range p.Rotations {
		r.rotations.add(rotation)
	}
	for _, e := range p.Files {
		if 0 < e.Header && e.Header <= len(p.Headers) {
			e.header = p.Headers[e.Header-1]
		}
		r.trails = append(r.trails, &trail{entry: e})
	}
	return nil
}
