package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // for --zone on a machine that has none

	"golang.org/x/text/encoding/charmap"

	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

// addInputFlags adds the flags that settle what a file does not say about itself.
func addInputFlags(flags *flag.FlagSet, o *file.Options) {
	flags.StringVar(&o.TimeLayout, "time-layout", "", "Go `layout` of times that are in doubt, such as '2/1/2006 15:04', or unix or unixmilli")
	flags.BoolFunc("windows-1252", "read files that have no byte-order mark as Windows-1252", func(value string) error {
		on, err := strconv.ParseBool(value)
		if o.Encoding = nil; on {
			o.Encoding = charmap.Windows1252
		}
		return err
	})
	flags.Func("zone", "`zone` of times that name none, such as UTC or America/New_York", func(name string) (err error) {
		o.Zone, err = time.LoadLocation(name)
		return err
	})
	flags.Func("decimal", "decimal `mark` of numbers that are in doubt: . or ,", func(mark string) error {
		if mark != "." && mark != "," {
			return errors.New("give . or ,")
		}
		o.Decimal = rune(mark[0])
		return nil
	})
}

// source reads JSON or CSV, as the name says.
func source[T any](pattern string, o file.Options) local.Source[T] {
	switch filepath.Ext(strings.TrimSuffix(strings.ToLower(pattern), ".gz")) {
	case ".json", ".jsonl", ".ndjson":
		return file.JSONLines[T](pattern, o)
	}
	return file.CSV[T](pattern, o)
}

// refuseEmpty stops a run on what a failed export leaves. To the library, an
// empty file is valid JSON Lines.
func refuseEmpty(paths ...string) error {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
			return fmt.Errorf("%s is empty; check the export that wrote it", path)
		}
	}
	return nil
}

// asFlags rewords the settings that the library's errors name as this program's flags.
var asFlags = strings.NewReplacer(
	"file.Options.TimeLayout", "--time-layout", "file.Options.Zone", "--zone",
	"file.Options.Decimal", "--decimal", "file.Options.Encoding", "--windows-1252",
	"set StateDir", "set --state", "SkipFailures or DeadLetterTo", "--skip-bad-rows",
	"set Bounded again", "leave --follow out", "another Application", "another --application",
)
