package query

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/tap"
)

// rowJSON is a row or a change in the HTTP API.
type rowJSON struct {
	Key       json.RawMessage               `json:"key"`
	KeyPath   string                        `json:"keyPath"`
	Entry     json.RawMessage               `json:"entry,omitzero"`
	Value     json.RawMessage               `json:"value"`
	Timestamp time.Time                     `json:"timestamp,omitzero"`
	ValidFrom time.Time                     `json:"validFrom,omitzero"`
	ValidTo   *millrace.Optional[time.Time] `json:"validTo,omitzero"`
	Start     time.Time                     `json:"start,omitzero"`
	End       time.Time                     `json:"end,omitzero"`
	Deleted   bool                          `json:"deleted,omitzero"`
	Partition *int                          `json:"partition,omitzero"`

	// Error takes the place of a Value that JSON cannot write, such as a NaN, so
	// that one such row does not hide the rest.
	Error string `json:"error,omitzero"`
}

type (
	valueJSON struct {
		rowJSON
		Stamp
	}
	absenceJSON struct {
		*failure
		Stamp
	}
	pageJSON struct {
		Rows []rowJSON `json:"rows"`
		Next string    `json:"next,omitzero"`
		Stamp
	}
	countJSON struct {
		Count int64 `json:"count"`
		Stamp
	}
)

// answer returns the body for a GET of a target.
func (s *Server) answer(r *http.Request, t target) (any, error) {
	q, err := t.request(r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	p, err := s.router.read(r.Context(), q)
	if err != nil {
		return nil, err
	}
	if p.Stamp.Position == nil {
		p.Stamp.Position = []millrace.Position{}
	}
	if q.Keys != nil {
		p.Rows = inOrderOf(q.Keys, p.Rows)
	}
	rows := []rowJSON{}
	err = p.fit(func(r *row) (int, error) {
		j, err := t.present(r)
		j.Partition = new(r.Partition)
		rows = append(rows, j)
		return len(j.Key) + len(j.Value), err
	})
	switch {
	case err != nil:
		return nil, err
	case q.Owner:
		return p.Owner, nil
	case q.Count:
		return countJSON{p.Count, p.Stamp}, nil
	case t.key == nil || q.Keys == nil:
		return pageJSON{rows, base64.RawURLEncoding.EncodeToString(p.Next), p.Stamp}, nil
	case len(rows) == 0:
		return absenceJSON{fail(noValue, "store %q has no value for the key", t.Name), p.Stamp}, nil
	case rows[0].Error != "":
		return nil, fail(internal, "%s", rows[0].Error)
	}
	return valueJSON{rows[0], p.Stamp}, nil
}

func byKey(rows []row) map[string]*row {
	found := make(map[string]*row, len(rows))
	for i := range rows {
		found[string(rows[i].Key)] = &rows[i]
	}
	return found
}

// inOrderOf returns the rows of a lookup in the order of its keys.
func inOrderOf(keys [][]byte, rows []row) (ordered []row) {
	if len(keys) == 1 {
		return rows
	}
	found := byKey(rows)
	for _, key := range keys {
		if r := found[string(key)]; r != nil {
			ordered = append(ordered, *r)
			delete(found, string(key))
		}
	}
	return ordered
}

func (s *store) present(r *row) (j rowJSON, err error) {
	key, _, err := s.keys.Decode(r.Key)
	if err != nil {
		return j, err
	}
	if j.Key, err = marshal(s.Key, key); err != nil {
		return j, fail(internal, "a key of store %q cannot be written as JSON: %v; give %v a MarshalText method", s.Name, err, s.Key)
	}
	if j.KeyPath = string(j.Key); s.Key.Kind() == reflect.String {
		j.KeyPath = reflect.ValueOf(key).String()
	}
	// This form is right both in a path and as a parameter.
	j.KeyPath = strings.ReplaceAll(url.QueryEscape(j.KeyPath), "+", "%20")

	if j.Deleted = r.Deleted; !r.Deleted {
		if j.Value, err = s.valueJSON(r.Value); err != nil {
			j.Error = classify(err).Message
		}
	}
	switch s.Kind {
	case tap.KeyValue:
		j.Timestamp = timeOf(r.Time)
	case tap.Versioned:
		j.Timestamp, j.ValidFrom, j.ValidTo = timeOf(r.Start), timeOf(r.Start), new(validTo(r.End))
	case tap.Window:
		j.Start, j.End = timeOf(r.Start), timeOf(r.End)
	case tap.List, tap.Map:
		entry, _, err := s.entries.Decode(r.Entry)
		if err == nil {
			j.Entry, err = marshal(s.entries.Type, entry)
		}
		return j, err
	}
	return j, nil
}
