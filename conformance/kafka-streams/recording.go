package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
)

// save writes trials as compressed JSON, one to a line.
func save(path string, trials []trial) error {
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
