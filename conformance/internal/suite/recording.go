package suite

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
)

// save writes trials as compressed JSON, one to a line.
func save[A any](path string, trials []Trial[A]) error {
	var file bytes.Buffer
	compressor := gzip.NewWriter(&file)
	lines := json.NewEncoder(compressor)
	for _, t := range trials {
		if err := lines.Encode(t); err != nil {
			return err
		}
	}
	if err := compressor.Close(); err != nil {
		return err
	}
	return os.WriteFile(path, file.Bytes(), 0o644)
}

func load[A any](path string) (trials []Trial[A], err error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	for lines := json.NewDecoder(text); lines.More(); {
		var next Trial[A]
		if err := lines.Decode(&next); err != nil {
			return nil, err
		}
		trials = append(trials, next)
	}
	return trials, nil
}
