package httpapi

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"

	"github.com/millrace-streams/millrace/query/internal/route"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// parseKey reads a key from a URL: a string as it is, and any other as its JSON,
// in which a time needs no quotes.
func parseKey(s *route.Store, text string) ([]byte, error) {
	key := reflect.New(s.Key.Go)
	var err error
	switch {
	case s.Key.Go.Kind() == reflect.String:
		key.Elem().SetString(text)
	case hasHiddenFields(s.Key.Go):
		err = errors.New("it has fields that JSON cannot set, so give it an UnmarshalText method")
	case strings.TrimSpace(text) == "null":
		err = errors.New("a key is never null")
	default:
		quoted, _ := json.Marshal(text)
		if err = decodeStrictly([]byte(text), key.Interface()); err != nil && json.Unmarshal(quoted, key.Interface()) == nil {
			err = nil
		}
	}
	if err != nil {
		return nil, wire.Errorf(wire.Invalid, "%q is not a key of store %q, a %v: %v; write it as in the JSON of a scan", text, s.Name, s.Key, err)
	}
	return route.EncodeKey(s.Key, key.UnsafePointer())
}

// hasHiddenFields reports whether JSON would leave part of a key unset.
func hasHiddenFields(t reflect.Type) bool {
	switch reflect.New(t).Interface().(type) {
	case json.Unmarshaler, encoding.TextUnmarshaler:
		return false
	}
	if t.Kind() != reflect.Struct {
		return t.Kind() == reflect.Array && hasHiddenFields(t.Elem())
	}
	for f := range t.Fields() {
		embedded := f.Anonymous && f.Type.Kind() == reflect.Struct
		if f.Name != "_" && (!f.IsExported() && !embedded || f.Tag.Get("json") == "-" || hasHiddenFields(f.Type)) {
			return true
		}
	}
	return false
}

func decodeStrictly(data []byte, into any) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	if err := d.Decode(into); err != nil {
		return err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return errors.New("there is more after the JSON")
	}
	return nil
}
