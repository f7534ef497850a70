package confluent

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/singleflight"

	"github.com/millrace-streams/millrace/codec"
)

var framing sr.ConfluentHeader

// A Writer frames the records of one codec. It learns their schema's id at the
// first of them.
type Writer struct {
	Subject string
	FindID  func() (int, error)
	Index   []int // of a Protobuf message in its file

	header atomic.Pointer[[]byte]
	flight singleflight.Group
}

// AppendHeader appends what goes before a record's payload.
func (w *Writer) AppendHeader(dst []byte) ([]byte, error) {
	if header := w.header.Load(); header != nil {
		return append(dst, *header...), nil
	}
	if w.Subject == "" {
		return dst, fmt.Errorf(`%w: it has no Subject to write in; set one, which by custom is the topic's name and "-value" or "-key"`, codec.ErrUnavailable)
	}
	_, err, _ := w.flight.Do("", func() (any, error) {
		if w.header.Load() != nil {
			return nil, nil
		}
		id, err := w.FindID()
		if err != nil {
			return nil, err
		}
		header, err := framing.AppendEncode(nil, id, w.Index)
		w.header.Store(&header)
		return nil, err
	})
	if err != nil {
		return dst, err
	}
	return w.AppendHeader(dst)
}

// maxSchemas is how many schemas a Reader remembers. Beyond it, each new one
// takes the place of another.
const maxSchemas = 1000

// A Reader unframes the records of one codec. It fetches each schema once, and
// keeps the P that Prepare makes of it.
type Reader[P any] struct {
	Client  *Client
	Kind    sr.SchemaType
	Prepare func(sr.Schema) (P, error)

	// A lookup takes no lock, so the map is replaced and never changed.
	known   atomic.Pointer[map[int]prepared[P]]
	replace sync.Mutex
	flight  singleflight.Group
}

type prepared[P any] struct {
	plan P
	err  error
}

// Open returns what was made of a record's schema, and the rest of the record.
func (r *Reader[P]) Open(data []byte) (plan P, payload []byte, err error) {
	id, payload, err := framing.DecodeID(data)
	if err != nil {
		return plan, nil, errors.New("the record does not start with a zero byte and a schema's id; if its producer uses no registry, use a codec with none")
	}
	p, ok := r.lookUp(id)
	if !ok {
		shared, err, _ := r.flight.Do(strconv.Itoa(id), func() (any, error) { return r.learn(id) })
		if err != nil {
			return plan, nil, err
		}
		p = shared.(prepared[P])
	}
	return p.plan, payload, p.err
}

func (r *Reader[P]) lookUp(id int) (p prepared[P], ok bool) {
	if known := r.known.Load(); known != nil {
		p, ok = (*known)[id]
	}
	return p, ok
}

// learn remembers what cannot change: a schema, and whether it fits.
func (r *Reader[P]) learn(id int) (prepared[P], error) {
	p, ok := r.lookUp(id)
	if ok {
		return p, nil
	}
	schema, err := r.Client.schema(id, r.Kind)
	if err != nil {
		return p, err
	}
	if schema.Type != r.Kind {
		p.err = fmt.Errorf("it is of type %v, not %v; use the codec of that format", schema.Type, r.Kind)
	} else if p.plan, p.err = r.Prepare(schema); errors.Is(p.err, codec.ErrUnavailable) {
		return p, p.err
	}
	if p.err != nil {
		p.err = fmt.Errorf("the record's schema, with id %d: %w", id, p.err)
	}

	r.replace.Lock()
	defer r.replace.Unlock()
	next := map[int]prepared[P]{}
	if known := r.known.Load(); known != nil {
		maps.Copy(next, *known)
	}
	for other := range next {
		if len(next) < maxSchemas {
			break
		}
		delete(next, other)
	}
	next[id] = p
	r.known.Store(&next)
	return p, nil
}
