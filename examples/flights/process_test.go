//go:build unix

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const asProgram = "FLIGHTS_TEST_AS_PROGRAM"

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		setTrap(os.Getenv(trapDir))
		main()
		return
	}
	m.Run()
}

type process struct {
	*exec.Cmd
	output transcript
	exited chan struct{}
}

// A transcript may be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func start(t *testing.T, args ...string) *process {
	t.Helper()
	p := &process{Cmd: exec.CommandContext(t.Context(), must(os.Executable()), args...), exited: make(chan struct{})}
	p.Env = append(os.Environ(), asProgram+"=1")
	p.Stdout, p.Stderr = &p.output, &p.output
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = p.Wait() // the tests look at ProcessState
	}()
	t.Cleanup(func() { <-p.exited })
	return p
}

// await returns once the condition holds, which must be before the process exits.
func (p *process) await(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.After(3 * time.Minute); !condition(); {
		select {
		case <-p.exited:
			t.Fatalf("it exited too soon, with %v:\n%s", p.ProcessState, &p.output)
		case <-deadline:
			t.Fatal("it made no progress for three minutes")
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (p *process) end(t *testing.T, signal syscall.Signal) syscall.WaitStatus {
	t.Helper()
	if err := p.Process.Signal(signal); err != nil {
		t.Fatal(err)
	}
	<-p.exited
	return p.ProcessState.Sys().(syscall.WaitStatus)
}

func (f fixture) committedHours(t *testing.T) int {
	t.Helper()
	return len(readRows(t, filepath.Join(f.out, "hourly", "*.csv"), hourlyHeader))
}

func TestSIGKILLLosesAndDoublesNothing(t *testing.T) {
	week := generatedWeek(t)
	want := week.want(t)
	succeed(t, week.args()...)
	undisturbed := committed(t, week.out)

	for seed, flags := range [][]string{
		{"--backend=memory", "--partitions=4"},
		{"--backend=memory", "--partitions=1", "--cache-bytes=0"},
		{"--backend=lsm", "--partitions=4", "--cache-bytes=0"},
		{"--backend=lsm", "--partitions=1"},
	} {
		t.Run(fmt.Sprintf("seed %d %s", seed, strings.Join(flags, " ")), func(t *testing.T) {
			t.Parallel()
			f, random := week.afresh(t), rand.New(rand.NewPCG(uint64(seed), 0))
			slowly := f.args(append(flags, "--rate=1500", "--checkpoint-every=10ms")...)
			hours := 0
			for kill := range 9 {
				p := start(t, slowly...)
				// Most kills follow new commits. Every third races the recovery.
				if kill%3 != 2 {
					goal := hours + 1 + random.IntN(30)
					p.await(t, func() bool { return f.committedHours(t) >= goal })
				}
				time.Sleep(time.Duration(random.Int64N(int64(30 * time.Millisecond))))
				if status := p.end(t, syscall.SIGKILL); status.Signal() != syscall.SIGKILL {
					t.Fatalf("kill %d missed, and it ended with %v:\n%s", kill, p.ProcessState, &p.output)
				}
				if hours = f.committedHours(t); hours == 0 || hours >= len(want.hourly) {
					t.Fatalf("kill %d was not mid-run: %d of %d hours are committed", kill, hours, len(want.hourly))
				}
				t.Logf("kill %d left %d of %d hours committed", kill, hours, len(want.hourly))
			}
			mustContain(t, succeed(t, f.args(flags...)...), "Resumed", weekSummary)
			got := committed(t, f.out)
			got.mustEqual(t, undisturbed)
			got.mustEqual(t, want)
		})
	}
}

func TestASignalStopsGracefully(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			f := generatedWeek(t)
			p := start(t, f.args("--rate=500", "--checkpoint-every=20ms")...)
			p.await(t, func() bool { return f.committedHours(t) > 0 })
			if status := p.end(t, signal); status.ExitStatus() != 0 {
				t.Errorf("it ended with %v", p.ProcessState)
			}
			mustContain(t, p.output.String(), "Stopped", f.state, "again to resume")
			mustContain(t, succeed(t, f.args()...), "Resumed", weekSummary)
			committed(t, f.out).mustEqual(t, f.want(t))
		})
	}
}

func TestAStoppedDemonstrationKeepsNothing(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	p := start(t, "--rate=1")
	p.await(t, func() bool { return len(must(filepath.Glob(filepath.Join(dir, "*", "state")))) > 0 })
	p.end(t, syscall.SIGINT)
	mustContain(t, p.output.String(), "nothing was kept", "--out")
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestABadRowIsNamedAndCanBeMended(t *testing.T) {
	t.Parallel()
	f := generatedWeek(t)
	want, good := f.want(t), readLines(f.flights)
	const line = 3000
	bad := slices.Clone(good)
	bad[line-1] = bad[line-1][:strings.LastIndex(bad[line-1], ",")] + ",soon"
	rewrite(t, f.flights, bad)

	p := start(t, f.args("--rate=3000", "--checkpoint-every=10ms")...)
	<-p.exited
	output := p.output.String()
	mustContain(t, output, fmt.Sprintf("%s, line %d", f.flights, line), "delay_min", `"soon"`)
	if p.ProcessState.ExitCode() != 1 || strings.Contains(output, "goroutine") {
		t.Errorf("it ended with %v:\n%s", p.ProcessState, output)
	}
	if f.committedHours(t) == 0 {
		t.Fatal("nothing was committed before the bad row")
	}

	rewrite(t, f.flights, good)
	mustContain(t, succeed(t, f.args()...), "Resumed", weekSummary)
	committed(t, f.out).mustEqual(t, want)
}
