package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/dump"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/savepoint"
)

func (c *cli) takeCommand() *cobra.Command {
	var stop bool
	cmd := &cobra.Command{
		Use: "take [NAME]", Short: "Take a savepoint, under the application's savepoint location", Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions, Annotations: map[string]string{needsAdmin: "yes"},
		RunE: c.runs(func(ctx context.Context, args []string) error {
			body, err := json.Marshal(struct {
				Name string `json:"name"`
				Stop bool   `json:"stop"`
			}{cmp.Or(args...), stop})
			if err != nil {
				return err
			}
			var taken struct {
				Name     string `json:"name"`
				Location string `json:"location"`
				Stopped  bool   `json:"stopped"`
			}
			switch err := c.client.call(ctx, "/v1/savepoints", nil, bytes.NewReader(body), c.client.decode(&taken)); {
			case err != nil:
				return err
			case c.json:
				return c.out.json(taken)
			case taken.Stopped:
				c.out.line("The application has stopped at a savepoint in %s", taken.Location)
			default:
				c.out.line("Took a savepoint in %s", taken.Location)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&stop, "stop", false, "stop the application at the savepoint")
	return cmd
}

// directory returns the Storage at a location. The clouds' clients are left out
// of this program, since they would take most of its build time and size.
func directory(location string) (checkpoint.Storage, error) {
	if checkpoint.IsBucket(location) {
		return nil, exit(exitUsage, "%s is in a bucket, and this command reads only directories; copy it to one with your cloud's own tool", checkpoint.Redact(location))
	}
	storage, err := checkpoint.At(location)
	if err != nil {
		return nil, &exitError{err, exitUsage}
	}
	return storage, nil
}

func openSavepoint(ctx context.Context, location string) (*checkpoint.Log, *checkpoint.Manifest, error) {
	storage, err := directory(location)
	if err != nil {
		return nil, nil, err
	}
	log, m, err := job.OpenSavepoint(ctx, storage)
	if err == nil {
		return log, m, nil
	}
	if _, damage := checkpoint.Open(storage).Latest(ctx); damage == nil {
		err = &exitError{err, exitNotFound}
	}
	return nil, nil, err
}

func (c *cli) inspectCommand() *cobra.Command {
	return &cobra.Command{
		Use: "inspect DIRECTORY", Short: "List a savepoint's stores and input positions", Args: cobra.ExactArgs(1),
		RunE: c.runs(func(ctx context.Context, args []string) error {
			_, m, err := openSavepoint(ctx, args[0])
			if err != nil {
				return err
			}
			s, err := savepoint.Open(ctx, savepoint.Dir(args[0]))
			if err != nil {
				return err
			}
			summary := struct {
				Job        string            `json:"job"`
				Time       time.Time         `json:"time"`
				Partitions int               `json:"partitions"`
				Stores     []savepoint.Store `json:"stores"`
				Inputs     []savepoint.Input `json:"inputs"`
			}{m.Job, m.Time, m.Partitions, s.Stores(), s.Inputs()}
			if err := s.Close(); err != nil {
				return err
			}
			if c.json {
				return c.out.json(summary)
			}
			of := " of job " + m.Job
			if m.Job == "" { // only embedded jobs have ids
				of = ""
			}
			c.out.line("A savepoint%s, taken at %s with %d partitions.", of, formatTime(m.Time), m.Partitions)
			c.out.line("")
			t := c.out.table("STORE", "KIND", "SIZE")
			for _, store := range summary.Stores {
				t.row(store.Name, store.Kind, formatBytes(store.Bytes))
			}
			t.end()
			c.out.line("")
			t = c.out.table("INPUT", "PARTITION", "ENDED", "POSITION")
			for _, in := range summary.Inputs {
				t.row(in.Topic, in.Partition, in.Ended, in.Position)
			}
			t.end()
			return nil
		}),
	}
}

func (c *cli) dumpCommand() *cobra.Command {
	return &cobra.Command{
		Use: "dump DIRECTORY STORE", Short: "Write every row of a store in a savepoint", Args: cobra.ExactArgs(2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			if len(args) == 0 {
				return nil, cobra.ShellCompDirectiveFilterDirs
			}
			if _, m, err := openSavepoint(cmd.Context(), args[0]); err == nil && len(args) == 1 {
				names = storeNames(m)
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: c.runs(func(ctx context.Context, args []string) error { return c.dump(ctx, args[0], args[1]) }),
	}
}

func storeNames(m *checkpoint.Manifest) (names []string) {
	for _, s := range m.Stores {
		names = append(names, s.Name)
	}
	return names
}

func (c *cli) dump(ctx context.Context, location, store string) error {
	log, m, err := openSavepoint(ctx, location)
	if err != nil {
		return err
	}
	i := slices.Index(storeNames(m), store)
	if i < 0 {
		return exit(exitNotFound, "there is no store %q; the savepoint has %q", store, storeNames(m))
	}
	if c.json {
		return dump.Rows(ctx, log, m, m.Stores[i], func(r dump.Row) error { return c.out.json(r) })
	}
	either := func(decoded json.RawMessage, raw []byte) string {
		if decoded == nil {
			return "base64:" + base64.StdEncoding.EncodeToString(raw)
		}
		return unquote(decoded)
	}
	t := c.out.table("KEY", "TIME", "VALUE")
	defer t.end()
	return dump.Rows(ctx, log, m, m.Stores[i], func(r dump.Row) error {
		value := either(r.Value, r.RawValue)
		if r.Deleted {
			value = deleted
		}
		t.row(either(r.Key, r.RawKey), formatInterval(formatTime(r.Timestamp)+formatTime(r.Start), formatTime(r.End)), value)
		return c.out.err
	})
}

const deleted = "(deleted)"
