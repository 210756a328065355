package schedulertest

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/laneway/laneway/store"
	"github.com/laneway/laneway/worker"
)

// RequireIdempotent runs one job twice, as a crash just before its result was stored would,
// and drains after each run. It fails the test unless effect returns the same after both runs.
// It also fails if the first run did not change that, because the check would then prove nothing.
//
// A job that ends with [worker.Job.Complete] passes with one run, since no crash can give it another.
func RequireIdempotent[A, E any](q *Queue, d *worker.Definition[A], args A, effect func() E) {
	q.t.Helper()
	if !q.handles(d.Name()) {
		q.t.Fatalf("%s has no handler; give it to New or Use", d.Name())
	}
	q.Drain()
	before := snap(effect)
	id := Enqueue(q, d, args)

	var forgotten atomic.Bool
	q.play(q.Now(), func(next worker.Func) worker.Func {
		return func(ctx context.Context, job *worker.RawJob) error {
			err := next(ctx, job)
			if err != nil || job.ID != id {
				return err
			}
			forgotten.Store(true)
			return worker.Snooze(time.Hour)
		}
	})
	first := snap(effect)
	if forgotten.Load() && q.Job(id).State == store.Scheduled {
		q.must(q.DB.Apply(q.t.Context(), store.Retry, id))
		q.Drain()
	}
	second := snap(effect)

	switch job := q.Job(id); {
	case job.State != store.Done:
		q.t.Fatalf("the job must succeed both times, and is not done: %s", q.line(job))
	case before.equals(first):
		q.t.Fatalf("the first run of %s left the effect at %s, so a second proves nothing; return something that the job changes", d.Name(), first.text)
	case !first.equals(second):
		q.t.Fatalf("%s is not idempotent\n  after one run:  %s\n  after two runs: %s", d.Name(), first.text, second.text)
	}
}
