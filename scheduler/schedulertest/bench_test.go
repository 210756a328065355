package schedulertest_test

import (
	"context"
	"testing"

	"github.com/laneway/laneway/scheduler"
	"github.com/laneway/laneway/scheduler/schedulertest"
	"github.com/laneway/laneway/store"
	"github.com/laneway/laneway/worker"
)

// BenchmarkWholeTest is what the kit adds to a test: open a queue, enqueue, drain, look and close.
func BenchmarkWholeTest(b *testing.B) {
	ping := worker.Define[int]("ping", worker.Attributes{Category: "testing"})
	handler := ping.Handle(func(context.Context, *worker.Job[int]) error { return nil })
	for b.Loop() {
		t := new(exampleTest)
		q := schedulertest.New(t, scheduler.Config{}, handler)
		id := schedulertest.Enqueue(q, ping, 1)
		q.Drain()
		if state := q.Job(id).State; state != store.Done {
			b.Fatalf("the job is %s", state)
		}
		t.end()
	}
}
