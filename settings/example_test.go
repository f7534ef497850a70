package settings_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/millrace-streams/millrace/settings"
)

// Flink's names set the fields of the embedded runtime's Config.
func ExampleLoad() {
	dir, _ := os.MkdirTemp("", "example")
	path := filepath.Join(dir, "job.properties")
	_ = os.WriteFile(path, []byte("state.backend=rocksdb\nexecution.checkpointing.interval=30s\n"), 0o600)
	s, err := settings.Load(path)
	_ = os.RemoveAll(dir)
	if err != nil {
		log.Fatal(err)
	}
	cfg := s.Local()
	fmt.Println(cfg.Backend, cfg.CheckpointEvery)
	// Output: lsm 30s
}
