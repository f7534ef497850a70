package cloud_test

import (
	"context"
	"log"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/cloud"
	"github.com/millrace-streams/millrace/local"
)

// With its checkpoints in a bucket, a job can go on from another machine.
func ExampleOpen() {
	Numbers := millrace.Topic[int64, int64]{Name: "numbers", Key: func(n int64) int64 { return n % 10 }}
	t := millrace.NewTopology()
	millrace.Count(millrace.Read(t, Numbers), millrace.Store[int64, int64]{Name: "counts"})

	app, err := local.New(t, local.Config{
		StateDir:    "state",
		Checkpoints: "s3://bucket/jobs/numbers?region=eu-west-1",
		OpenBucket:  cloud.Open,
	}, local.From(Numbers, local.SliceSource([]int64{1, 2, 11})))
	if err != nil {
		log.Fatal(err)
	}
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
