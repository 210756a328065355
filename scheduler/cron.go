package scheduler

import (
	"slices"
	"time"

	"github.com/laneway/laneway/store"
	"github.com/laneway/laneway/worker"
)

type cronEntry struct {
	worker.Cron
	schedule schedule
	batch    store.Batch
	next     time.Time // from the file
}

func (e *cronEntry) stored(next time.Time) store.Cron {
	return store.Cron{Worker: e.Worker(), Name: e.Name, Schedule: e.Schedule, Timezone: e.Timezone, Args: e.batch.Jobs[0].Args, Next: next}
}

func (e *cronEntry) is(stored store.Cron) bool {
	return stored.Worker == e.Worker() && stored.Name == e.Name
}

// storeCrons adds a worker's missing entries. Its owner also updates and removes entries.
// A new or rescheduled entry starts from now, and so back-fills nothing.
func (r *round) storeCrons(w *workerState, stored []store.Cron, owner bool) {
	for _, entry := range w.crons {
		i := slices.IndexFunc(stored, entry.is)
		switch {
		case i >= 0 && !owner:
		case i >= 0 && stored[i].Schedule == entry.Schedule && stored[i].Timezone == entry.Timezone:
			r.PutCron(entry.stored(stored[i].Next))
		default:
			r.PutCron(entry.stored(entry.schedule.next(r.now)))
		}
	}
	for _, old := range stored {
		if owner && old.Worker == w.name && !slices.ContainsFunc(w.crons, func(e *cronEntry) bool { return e.is(old) }) {
			r.DeleteCron(old.Worker, old.Name)
		}
	}
}

// loadCrons finds the entries that this process fires.
func (r *round) loadCrons(stored []store.Cron) {
	r.crons = r.crons[:0]
	for _, w := range r.owned {
		for _, entry := range w.crons {
			if i := slices.IndexFunc(stored, entry.is); i >= 0 && (r.config.Role == Primary || entry.OnSecondary) {
				entry.next = stored[i].Next
				r.crons = append(r.crons, entry)
			}
		}
	}
}

// maxSetBack is how far the clock may go back with no tick repeated. Beyond it the clock is
// taken to have been wrong, and waiting for it would silence an entry for as long.
const maxSetBack = 24 * time.Hour

// fireCrons fires each entry whose tick has come, once however many ticks have passed.
func (r *round) fireCrons() {
	for _, entry := range r.crons {
		next, every := entry.next, entry.schedule.every()
		switch {
		case !next.After(r.now) && !r.CanEnqueue():
			continue // the tick stays due until the disk has room
		case !next.After(r.now):
			if !r.FireCron(entry.Name, entry.batch) {
				r.later(func() { r.log.Info("skipped a cron tick, because its last job is unfinished", "entry", entry.Name) })
			}
			// An interval keeps its beat, unless a whole one was missed.
			if next = entry.schedule.next(next); !next.After(r.now) {
				next = entry.schedule.next(r.now)
			}
		case every > 0 && next.Sub(r.now) > every:
			// The clock has gone back, which an interval need not wait out.
			next = entry.schedule.next(r.now)
		case r.tick && next.Sub(r.now) > maxSetBack && next.After(entry.schedule.next(r.now.Add(maxSetBack))):
			next = entry.schedule.next(r.now)
		}
		if !next.Equal(entry.next) {
			entry.next = next
			r.PutCron(entry.stored(next))
		}
		r.wakeAt(next)
	}
}
