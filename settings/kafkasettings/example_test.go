package kafkasettings_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/millrace-streams/millrace/settings"
	"github.com/millrace-streams/millrace/settings/kafkasettings"
)

// Kafka Streams' names set the fields of the Kafka runtime's Config.
func ExampleConfig() {
	dir, _ := os.MkdirTemp("", "example")
	path := filepath.Join(dir, "billing.properties")
	_ = os.WriteFile(path, []byte("bootstrap.servers=a:9092,b:9092\napplication.id=billing\nnum.standby.replicas=1\n"), 0o600)
	s, err := settings.Load(path)
	_ = os.RemoveAll(dir)
	if err != nil {
		log.Fatal(err)
	}
	cfg, err := kafkasettings.Config(s)
	fmt.Println(cfg.Brokers, cfg.Application, cfg.Standbys, err)
	// Output: [a:9092 b:9092] billing 1 <nil>
}
