//go:build unix

package faults_test

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/laneway/laneway/scheduler"
	"github.com/laneway/laneway/worker"
)

var lines = flag.Int("lines", 20_000, "how many lines the bulk enqueue has")

// bulkEnqueue gives selfhost lines for the worker "bulk", and calls meanwhile until it has ended.
// It returns the most memory that selfhost held.
func bulkEnqueue(t *testing.T, path string, lines int, meanwhile func()) (peak int64) {
	input, err := os.Create(filepath.Join(t.TempDir(), "jobs.jsonl"))
	require.NoError(t, err)
	defer input.Close()
	buffered := bufio.NewWriter(input)
	for line := range lines {
		fmt.Fprintf(buffered, `{"serial": %d, "file": "uploads/%080d.png"}`+"\n", line, line)
	}
	require.NoError(t, buffered.Flush())
	_, err = input.Seek(0, 0)
	require.NoError(t, err)

	var output bytes.Buffer
	cmd := selfhost(t, path, "enqueue", "bulk", "-")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, &output, &output
	require.NoError(t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		// The figure from wait4 would include this process's memory, from before the exec.
		peak = max(peak, memoryOf(cmd.Process.Pid, "VmHWM"))
		select {
		case err := <-ended:
			require.NoError(t, err, &output)
			return peak
		case <-time.After(10 * time.Millisecond):
			meanwhile()
		}
	}
}

func TestABulkEnqueueTakesBoundedMemoryAndHoldsUpNoUrgentJob(t *testing.T) {
	needProc(t)
	t.Parallel()
	db := open(t, newPath(t))
	bulk, urgent := define("bulk", worker.Attributes{}), define("urgent", worker.Attributes{Urgency: worker.High})
	starts := make(chan time.Time, 1)
	s, _ := serve(t, db, scheduler.Config{}, bulk.Handle(succeed), urgent.Handle(func(context.Context, *taskJob) error {
		starts <- time.Now()
		return nil
	}))
	drain(t, s)
	var waits []time.Duration
	probe := func() {
		asked := time.Now()
		_, err := urgent.Enqueue(t.Context(), db, task{})
		require.NoError(t, err)
		waits = append(waits, receive(t, starts).Sub(asked))
	}

	tenth := bulkEnqueue(t, db.Path(), *lines/10, func() {})
	began := time.Now()
	whole := bulkEnqueue(t, db.Path(), *lines, probe)
	took := time.Since(began)

	overview, err := scheduler.Inspect(t.Context(), db)
	require.NoError(t, err)
	require.EqualValues(t, *lines+*lines/10, overview.Worker("bulk").Enqueued)
	require.Less(t, whole, tenth+24*mebibyte, "ten times the lines took more memory")
	slices.Sort(waits)
	require.Less(t, waits[len(waits)-1], worker.High.WaitTarget())
	t.Logf("%d lines in %v and %d MiB, against %d MiB for a tenth; %d urgent jobs waited %v at the median and %v at most",
		*lines, took, whole/mebibyte, tenth/mebibyte, len(waits), waits[len(waits)/2], waits[len(waits)-1])
}
