// Simulation plays one bursty workload on the real scheduler with a fake clock, and finds the
// fewest slots with which each of several set-ups meets the urgency targets. README.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"text/tabwriter"
	"time"
)

func main() {
	seed := flag.Uint64("seed", 1, "seed of the workload")
	length := flag.Duration("length", 20*time.Minute, "for how long jobs arrive, on the fake clock")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	workers, source, err := loadWorkers(os.Getenv("LANEWAY_GITLAB_DATA"))
	if err == nil {
		err = run(ctx, os.Stdout, workers, source, *seed, *length)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "simulation:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, workers []*profile, source string, seed uint64, length time.Duration) error {
	if length < tick {
		return fmt.Errorf("the length must be at least %v, not %v", tick, length)
	}
	jobs := newWorkload(workers, seed, length)
	var work time.Duration
	for _, j := range jobs {
		work += j.run
	}
	fmt.Fprintf(out, "%d workers (%s), seed %d: %d jobs in %v, which keep %.1f slots busy on average\n\n",
		len(workers), source, seed, len(jobs), length, work.Seconds()/length.Seconds())

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SET-UP\tPOOLS\tSLOTS\tP99 WAIT, HIGH\tP99 WAIT, LOW\tMOST CPU-BOUND AT ONCE\tMOST MEMORY-BOUND AT ONCE")
	for _, s := range setups() {
		found, err := fewestSlots(ctx, s, workers, jobs)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		fmt.Fprintf(out, "%s, after %d plays: %s\n", s.name, found.plays, found.pools())
		fmt.Fprintf(table, "%s\t%d\t%s\n", s.name, len(found.slots), found.columns(jobs))
	}
	fmt.Fprintln(out)
	return table.Flush()
}
