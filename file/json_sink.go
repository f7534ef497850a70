package file

import (
	"errors"
	"reflect"
	"unicode/utf8"

	"github.com/goccy/go-json"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/jsondecode"
)

// JSONLinesSink writes files named JOB-CHECKPOINT-TASK.jsonl to a directory,
// which it creates if need be. Each appears whole when its checkpoint commits.
// T is mapped as by encoding/json.
func JSONLinesSink[T any](dir string, options ...Options) connector.Sink[T] {
	_, optionsErr := oneOptions(options)
	_, err := jsondecode.For(reflect.TypeFor[T]())
	return &sink[T]{directory: newDirectory(dir, ".jsonl"), err: errors.Join(optionsErr, err), encode: encodeJSON[T]}
}

// Invalid UTF-8 is left as it is, to be refused and not replaced.
var verbatim = []json.EncodeOptionFunc{json.DisableHTMLEscape(), json.DisableNormalizeUTF8()}

func encodeJSON[T any](dst []byte, row *T) ([]byte, error) {
	text, err := json.MarshalWithOption(row, verbatim...)
	switch {
	case err != nil:
		return nil, err
	case string(text) == "null":
		return nil, errors.New("the row is null; filter such rows out, or wrap them in a struct")
	case !utf8.Valid(text):
		return nil, errors.New("a string is not UTF-8; keep binary data in a []byte")
	}
	return append(append(dst, text...), '\n'), nil
}
