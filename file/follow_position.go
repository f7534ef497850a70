package file

import (
	"encoding/json"
	"fmt"
	"slices"
)

const followVersion = 1

// A followPosition is the marks of all the files that rows have been read from.
type followPosition struct {
	Version int     `json:"follow"`
	Serial  int64   `json:"serial"` // the highest given out
	Files   []entry `json:"files"`
}

// An entry is what is saved of one file.
type entry struct {
	Serial  int64  `json:"serial"`
	Name    string `json:"name"`
	Rotated bool   `json:"rotated,omitzero"`
	mark
}

func (r *roster) saved() followPosition {
	p := followPosition{Version: followVersion, Serial: r.serial, Files: make([]entry, len(r.trails))}
	for i, t := range r.trails {
		p.Files[i] = t.entry
	}
	return p
}

func (p followPosition) with(serial int64, m mark) followPosition {
	p.Files = slices.Clone(p.Files)
	p.Files[slices.IndexFunc(p.Files, func(e entry) bool { return e.Serial == serial })].mark = m
	return p
}

func (p followPosition) String() string {
	text, _ := json.Marshal(p) // numbers and strings never fail
	return string(text)
}

func (r *roster) restore(position string) error {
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
	r.serial = p.Serial
	for _, e := range p.Files {
		r.trails = append(r.trails, &trail{entry: e})
	}
	return nil
}
