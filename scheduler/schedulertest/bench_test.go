package schedulertest_test

import (
	"context"
	"io"
	"slices"
	"testing"

	"github.com/laneway/laneway/scheduler"
	"github.com/laneway/laneway/scheduler/schedulertest"
	"github.com/laneway/laneway/store"
	"github.com/laneway/laneway/worker"
)

// oneTest ends each of a benchmark's iterations as a test ends, so that its clean-up is timed too.
type oneTest struct {
	testing.TB
	cleanups []func()
}

func (t *oneTest) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }
func (*oneTest) Output() io.Writer  { return io.Discard }

// BenchmarkWholeTest is what the kit adds to a test: open a queue, enqueue, drain, look and close.
func BenchmarkWholeTest(b *testing.B) {
	ping := worker.Define[int]("ping", worker.Attributes{Category: "testing"})
	handler := ping.Handle(func(context.Context, *worker.Job[int]) error { return nil })
	for b.Loop() {
		t := &oneTest{TB: b}
		q := schedulertest.New(t, scheduler.Config{}, handler)
		id := schedulertest.Enqueue(q, ping, 1)
		q.Drain()
		if state := q.Job(id).State; state != store.Done {
			b.Fatalf("the job is %s", state)
		}
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}
}
