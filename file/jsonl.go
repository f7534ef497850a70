package file

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/millrace-streams/millrace/local"
)

// JSONLines reads the files that match a path or a glob, gzipped or not. Each
// file is a partition, and each line is a value for [json.Unmarshal].
func JSONLines[T any](pattern string, options ...Options) local.Source[T] {
	o, err := oneOptions(options)
	return &source[T]{
		pattern: pattern,
		options: o,
		err:     err,
		start:   func(*scanner) (decoder[T], error) { return jsonDecoder[T]{}, nil },
	}
}

type jsonDecoder[T any] struct{}

func (jsonDecoder[T]) peek(s *scanner) (record, error) {
	for {
		rec, err := s.peekLine()
		if err != nil || rec.err != nil || len(bytes.TrimSpace(rec.text)) > 0 {
			return rec, err
		}
		s.consume(rec)
	}
}

func (jsonDecoder[T]) decode(text string, value *T) error {
	if trimSpace(text) == "null" {
		return errors.New("the row is null; remove the line")
	}
	return json.Unmarshal([]byte(text), value)
}

// JSONLinesSink writes files named JOB-CHECKPOINT-TASK.jsonl to a directory,
// which it creates if need be. Each appears whole when its checkpoint commits.
func JSONLinesSink[T any](dir string, options ...Options) local.Sink[T] {
	_, err := oneOptions(options)
	return &sink[T]{directory: newDirectory(dir, ".jsonl"), err: err, encode: func(dst []byte, row *T) ([]byte, error) {
		text, err := json.Marshal(row)
		return append(append(dst, text...), '\n'), err
	}}
}
