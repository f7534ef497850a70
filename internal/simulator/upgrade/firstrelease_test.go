package upgrade

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// testdata/v1 is the first release's last checkpoint of the tables a, b and c, of
// which it joined the first two and wrote that to "old".
func TestJoinsThatAreAddedToTheFirstReleasesStateAreFilled(t *testing.T) {
	t.Parallel()
	cfg := local.Config{StateDir: t.TempDir(), Partitions: 1, Logger: slog.New(slog.DiscardHandler)}
	if err := os.CopyFS(filepath.Join(cfg.StateDir, "checkpoints"), os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	topology, tables := millrace.NewTopology(), map[string]table{}
	var bindings []local.Binding
	for i, name := range []string{"a", "b", "c"} {
		tables[name] = millrace.ReadTable(topology, topic{Name: name}, store{Name: name})
		bindings = append(bindings, local.FromRecords(topic{Name: name}, local.SliceSource([]record{{Key: "k", Value: millrace.Some(int64(1) << i), Time: at(1)}})))
	}
	var mu sync.Mutex
	got := rows{}
	write := func(name string, results table) {
		results.Write(topic{Name: name})
		bindings = append(bindings, local.ToRecords(topic{Name: name}, local.FuncSink(func(_ context.Context, r record) error {
			mu.Lock()
			defer mu.Unlock()
			got[name] += r.Value.Value
			return nil
		})))
	}
	write("old", millrace.JoinTables(tables["a"], tables["b"], plus))
	write("by-key", millrace.JoinTables(tables["a"].Filter(keep), tables["c"], plus))
	write("by-foreign-key", millrace.JoinForeignKey(tables["b"], tables["c"], func(k string, _ int64) millrace.Optional[string] { return millrace.Some(k) }, plus))

	app, err := local.New(topology, cfg, bindings...)
	if err == nil {
		err = app.Run(t.Context())
	}
	if want := (rows{"by-key": 5, "by-foreign-key": 6}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v and the error %v, want %v", got, err, want)
	}
}
