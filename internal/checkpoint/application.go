package checkpoint

import (
	"context"
	"errors"
	"fmt"
)

// SetOwner has the Log sign its manifests with the name of an application, and
// claim no other's. It precedes any write.
func (l *Log) SetOwner(o Owner) { l.owner = &o }

// unsigned reports whether m has yet to get the name of the Log's application.
func (l *Log) unsigned(m *Manifest) bool {
	return l.owner != nil && l.owner.Application != "" && (m.Application == nil || *m.Application == "")
}

// An Owner is a job that looks for its checkpoints.
type Owner struct {
	Application string // empty if it has no name
	Job         string // its id, if its state directory remembers one
}

// Owns reports whether m is the owner's to go on from. A manifest from before
// they were signed is taken for that of whoever asks: a location had one job then.
func (o Owner) Owns(m *Manifest) bool {
	return m.Application == nil || *m.Application == o.Application || *m.Application == "" && m.Job == o.Job
}

// CheckOwner refuses a manifest of another application than the Log's.
func (l *Log) CheckOwner(m *Manifest) error {
	switch o := l.owner; {
	case o == nil || m == nil || o.Owns(m):
		return nil
	case *m.Application == "":
		return fmt.Errorf("%s holds the checkpoints of a job that has no Application, and this one is %q; give this one a place of its own", l.storage.Locate(""), o.Application)
	}
	return fmt.Errorf("%s holds the checkpoints of application %q; set Application to that to go on with it, or give this job a place of its own", l.storage.Locate(""), *m.Application)
}

// Find returns the owner's place under a location that applications may share.
// That is a folder with its name, unless it has no name, or already has
// checkpoints in the location itself.
func (o Owner) Find(ctx context.Context, location string, reach func(context.Context, string) (Storage, func() error, error)) (string, error) {
	if o.Application == "" {
		return location, nil
	}
	folder := Within(location, o.Application)
	for _, place := range []string{folder, location} {
		storage, release, err := reach(ctx, place)
		if err != nil {
			return "", err
		}
		m, err := Open(storage).Latest(ctx)
		if place == folder && errors.Is(err, ErrDamaged) {
			return folder, release() // whoever opens it has more to say
		}
		if err = errors.Join(err, release()); err != nil {
			return "", err
		}
		if m != nil && (place == folder || o.Owns(m)) {
			return place, nil
		}
	}
	return folder, nil
}
