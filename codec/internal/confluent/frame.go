package confluent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/singleflight"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/types"
)

var framing sr.ConfluentHeader

// A Writer frames the records of one codec. It learns their schema's id at the
// first of them.
type Writer struct {
	Subject string
	FindID  func(subject string) (int, error)
	Index   []int // of a Protobuf message in its file

	header atomic.Pointer[[]byte]
	flight singleflight.Group
	others sync.Map // of Writers, by subject
}

// InSubject returns the Writer for a topic's subject, in w's context. It returns w if
// that has a Subject of its own, other than the usual one.
func (w *Writer) InSubject(usual, subject string) *Writer {
	context := ContextOf(w.Subject)
	if own := strings.TrimPrefix(w.Subject, context); own != "" && own != usual || w.Subject == context+subject {
		return w
	}
	other, _ := w.others.LoadOrStore(subject, &Writer{Subject: context + subject, FindID: w.FindID, Index: w.Index})
	return other.(*Writer)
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
		id, err := w.FindID(w.Subject)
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
	Subject string // the codec's own, if any
	Kind    sr.SchemaType
	Prepare func(sr.Schema) (P, error)

	// A lookup takes no lock, so the map is replaced and never changed.
	known   atomic.Pointer[map[schemaKey]prepared[P]]
	replace sync.Mutex
	flight  singleflight.Group
}

type prepared[P any] struct {
	plan P
	err  error
}

// A schemaKey names a schema. A number means something only in a context of the
// registry, which is found by the subject.
type schemaKey struct {
	subject string
	id      schemaID
}

// Open returns what was made of a record's schema, and the rest of the record.
// subject is the one that the record's topic has by custom, and header the id in
// its headers. Either may be empty.
func (r *Reader[P]) Open(data []byte, subject, header string) (plan P, payload []byte, err error) {
	key := schemaKey{subject: cmp.Or(r.Subject, subject)}
	switch size := idSize(header); {
	case size > 0:
		copy(key.id[:], header[:size])
	case header != "":
		return plan, nil, errors.New("the record's header holds neither a schema's id nor its GUID; check its producer")
	case len(data) >= numberSize && data[0] == numberMagic:
		data = data[copy(key.id[:], data[:numberSize]):]
	default:
		return plan, nil, errors.New("the record does not start with a zero byte and a schema's id, and has no id in a header; if its producer uses no registry, use a codec with none")
	}
	p, ok := r.lookUp(key)
	if !ok {
		if p, err = r.learnOnce(key); err != nil {
			return plan, nil, err
		}
	}
	return p.plan, data, p.err
}

// AfterID returns what follows the id in a header that [Reader.Open] has accepted.
func AfterID(header string) string { return header[idSize(header):] }

func (r *Reader[P]) lookUp(key schemaKey) (p prepared[P], ok bool) {
	if known := r.known.Load(); known != nil {
		p, ok = (*known)[key]
	}
	return p, ok
}

func (r *Reader[P]) learnOnce(key schemaKey) (prepared[P], error) {
	shared, err, _ := r.flight.Do(string(key.id[:])+key.subject, func() (any, error) { return r.learn(key) })
	return shared.(prepared[P]), err
}

// learn remembers what cannot change: a schema, and whether it fits.
func (r *Reader[P]) learn(key schemaKey) (prepared[P], error) {
	p, ok := r.lookUp(key)
	if ok {
		return p, nil
	}
	schema, err := r.Client.schema(key, r.Kind)
	if err != nil {
		return p, err
	}
	if schema.Type != r.Kind {
		p.err = fmt.Errorf("it is of type %v, not %v; use the codec of that format", schema.Type, r.Kind)
	} else if rule, ok := encryption(schema); ok {
		p.err = fmt.Errorf("its rule %q encrypts fields, which this codec cannot decrypt; read a topic that holds them in the clear", rule)
	} else if p.plan, p.err = r.Prepare(schema); errors.Is(p.err, codec.ErrUnavailable) {
		return p, p.err
	}
	if p.err != nil {
		p.err = fmt.Errorf("the record's schema, with id %v: %w", key.id, p.err)
	}

	r.replace.Lock()
	defer r.replace.Unlock()
	next := map[schemaKey]prepared[P]{}
	if known := r.known.Load(); known != nil {
		maps.Copy(next, *known)
	}
	for other := range next {
		if len(next) < maxSchemas {
			break
		}
		delete(next, other)
	}
	next[key] = p
	r.known.Store(&next)
	return p, nil
}

// Refuse returns the codec for a constructor that has found a mistake. It fails
// its Check and every call, so a topology reports it along with the others.
func Refuse(mistake error) types.Codec { return refused{&failure{mistake.Error(), mistake}} }

type refused struct{ err error }

func (r refused) Check() error                                   { return r.err }
func (r refused) Append(dst []byte, _ types.Ptr) ([]byte, error) { return dst, r.err }
func (r refused) Decode([]byte, types.Ptr) error                 { return r.err }
