//go:build bench

// Command millrace is Millrace's side of bench/run. It runs one job, as package
// trial describes. Its build tag keeps the cost of compiling so many topologies
// out of go test ./...
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/millrace-streams/millrace/bench/internal/trial"
	"github.com/millrace-streams/millrace/bench/millrace/brokered"
	"github.com/millrace-streams/millrace/bench/millrace/keyed"
	"github.com/millrace-streams/millrace/bench/millrace/nexmark"
)

func main() {
	profile := flag.String("profile", "", "write a CPU profile to this `file`")
	flag.Parse()
	if err := serve(*profile); err != nil {
		log.Fatal(err)
	}
}

func serve(profile string) error {
	in, out := bufio.NewReader(os.Stdin), json.NewEncoder(os.Stdout)
	line, err := in.ReadBytes('\n')
	if err != nil {
		return err
	}
	var job trial.Job
	if err := json.Unmarshal(line, &job); err != nil {
		return err
	}
	if profile != "" {
		f, err := os.Create(profile)
		if err != nil {
			return err
		}
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	var result trial.Result
	if job.Brokers == "" {
		result, err = embedded(job)
	} else {
		err = onKafka(job, in, out)
	}
	if err != nil {
		return err
	}
	if err := out.Encode(result); err != nil {
		return err
	}
	// The harness reads this process's peak memory before it closes the input.
	_, err = io.Copy(io.Discard, in)
	return err
}

// onKafka answers at once, so that Millrace's start counts against it, and runs
// until the next line.
func onKafka(job trial.Job, in *bufio.Reader, out *json.Encoder) error {
	if err := out.Encode(trial.Result{}); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	waiting := make(chan error, 1)
	go func() {
		_, err := in.ReadBytes('\n')
		stop()
		waiting <- err
	}()
	if err := brokered.Run(ctx, job); err != nil {
		return err
	}
	return <-waiting
}

func embedded(job trial.Job) (trial.Result, error) {
	workloads := maps.Clone(nexmark.Queries)
	workloads["sum"], workloads["wide-sum"], workloads["tumbling"] = keyed.Sum, keyed.WideSum, keyed.Tumbling
	run, ok := workloads[job.Workload]
	if !ok {
		return trial.Result{}, fmt.Errorf("there is no workload %q", job.Workload)
	}
	result, err := run(context.Background(), job)
	if err != nil {
		return result, err
	}
	var usage syscall.Rusage
	err = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	result.CPUSeconds = time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	return result, err
}
