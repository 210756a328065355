package scheduler

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/laneway/laneway/store"
	"github.com/laneway/laneway/worker"
)

const (
	// tickEvery bounds every sleep. It stands behind a missed wake-up, and catches a clock that
	// has jumped or a machine that has slept, which Go's timers do not.
	tickEvery = time.Second
	// standbyTickEvery is how often a stand-by looks for the owner's death.
	standbyTickEvery = 400 * time.Millisecond
	// beginPatience bounds the wait for started handlers to get a core, which busy ones may be holding.
	beginPatience = time.Millisecond
	// stuckAfter is how long a handler may outlive its context before it is reported.
	stuckAfter = 3 * time.Second
	// leavePatience is how long a process with nothing to store waits for the lock to say goodbye.
	leavePatience = time.Second
)

// The loop wakes, runs a round in the writer's transaction, and starts what that claimed.
// It outlives Run for as long as a handler does.
type loop struct {
	*Scheduler
	process *store.Process
	serving context.Context // ends when the shutdown begins
	jobs    context.Context // ends when the grace is over
	failed  chan error
	done    chan struct{}

	results  []store.Result // collected, and not yet stored
	suspects int            // running
	settling []settleRequest
	lastTick time.Time
	failing  bool

	introduced bool // a round has committed
	owned      []*workerState
	rekeying   []*workerState
	crons      []*cronEntry
	standingBy int
	contenders []*workerState // the current round's workers with ready jobs
}

// An attempt is a job whose handler has been started.
type attempt struct {
	claim    *store.Claim
	worker   *workerState
	late     store.Cause
	held     bool
	began    time.Time
	cancel   context.CancelCauseFunc
	stopped  time.Time // when it was cancelled
	reported bool
	result   store.Result // set under the scheduler's mutex
}

func (a *attempt) stop(cause error) {
	if a.stopped.IsZero() {
		a.stopped = time.Now()
		a.cancel(cause)
	}
}

func (l *loop) run() {
	defer close(l.done)
	defer l.process.Close()
	timer := time.NewTimer(tickEvery)
	defer timer.Stop()
	for {
		r, err := l.round()
		sleep := l.tickEvery() - time.Since(l.lastTick)
		switch {
		case err == nil && r.left:
			return
		case err == nil:
			l.start(r)
			l.answerRequests(r)
			if r.again {
				continue
			}
			sleep = r.sleep(sleep)
		case errors.Is(err, store.ErrClosed), errors.Is(err, store.ErrNewerSchema), errors.Is(err, store.ErrEvicted):
			l.abandon(err)
			return
		case l.serving.Err() != nil && l.isIdle() && !errors.Is(err, context.Canceled):
			return // whoever serves next finds this process dead, with no jobs
		case errors.Is(err, context.Canceled):
			continue
		default:
			l.complain(err)
			time.Sleep(100 * time.Millisecond)
			continue
		}

		var stop <-chan struct{}
		if !r.stopping {
			stop = l.serving.Done()
		}
		timer.Reset(sleep)
		select {
		case <-l.wake:
		case <-l.process.Wake():
		case <-timer.C:
		case <-stop:
		}
	}
}

func (l *loop) tickEvery() time.Duration {
	if l.standingBy > 0 {
		return standbyTickEvery
	}
	return tickEvery
}

func (l *loop) isIdle() bool { return len(l.attempts) == 0 && len(l.results) == 0 }

// round runs one round. Results stay in hand until one commits.
func (l *loop) round() (*round, error) {
	l.takeRequests()
	tick := time.Since(l.lastTick) >= l.tickEvery()
	if tick {
		l.reportStuck()
	}
	// The shutdown withdraws a round that is waiting for the lock, to look again at what it has to store.
	ctx := l.serving
	if ctx.Err() != nil {
		ctx = context.WithoutCancel(ctx)
		if l.collect(); l.isIdle() {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, leavePatience)
			defer cancel()
		}
	}
	var r *round
	err := l.process.Round(ctx, func(tx *store.Round) {
		r = &round{loop: l, Round: tx, now: tx.Now(), tick: tick, stopping: l.serving.Err() != nil}
		r.run()
	})
	if err != nil {
		if r == nil && ctx == l.serving && ctx.Err() != nil {
			err = context.Canceled
		}
		return nil, err
	}
	clear(l.results)
	l.results, l.introduced = l.results[:0], true
	if tick {
		l.lastTick = time.Now()
	}
	if l.failing {
		l.failing = false
		l.log.Info("the database can be written again")
	}
	for _, effect := range r.effects {
		effect()
	}
	return r, nil
}

// start runs each claimed job on a goroutine of its own.
func (l *loop) start(r *round) {
	if len(r.claimed) == 0 {
		return
	}
	began := time.Now()
	l.mu.Lock()
	for _, a := range r.claimed {
		l.attempts[a.claim.ID] = a
	}
	l.mu.Unlock()
	var unbegun atomic.Int64
	unbegun.Store(int64(len(r.claimed)))
	begun := make(chan struct{})
	for _, a := range r.claimed {
		var ctx context.Context
		ctx, a.cancel = context.WithCancelCause(l.jobs)
		a.began = began
		l.count(a, +1)
		go func() {
			growStack(0)
			if unbegun.Add(-1) == 0 {
				close(begun)
			}
			l.runAttempt(ctx, a)
		}()
	}
	// Very short jobs have ended by the time that the last has begun, and then share one commit.
	if len(r.claimed) > 1 {
		select {
		case <-begun:
		case <-time.After(beginPatience):
		}
	}
}

// growStack gives a new goroutine the stack that decoding JSON needs, while there is nothing on it to move.
//
//go:noinline
func growStack(i int) byte {
	var room [5 << 10]byte
	return room[i]
}

func (l *loop) runAttempt(ctx context.Context, a *attempt) {
	a.worker.handler.Run(ctx, a.worker.runtime, a.claim, func(result store.Result) {
		a.cancel(nil)
		result.Sample.Late, result.Sample.Held = a.late, a.held
		l.mu.Lock()
		a.result, l.returned = result, append(l.returned, a)
		l.mu.Unlock()
		signal(l.wake)
	})
}

func (l *loop) count(a *attempt, change int) {
	a.worker.count(a.claim, change)
	if a.claim.Suspect() {
		l.suspects += change
	}
}

// collect frees the slots of handlers that have returned. That is safe before their results
// are stored, because whatever claims the slots commits together with those results.
func (l *loop) collect() {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.wake:
		if len(l.requests) > 0 {
			signal(l.wake)
		}
	default:
	}
	for _, a := range l.returned {
		delete(l.attempts, a.claim.ID)
		l.count(a, -1)
		l.results = append(l.results, a.result)
	}
	clear(l.returned)
	l.returned = l.returned[:0]
}

// reportStuck names, once each, the handlers that have outlived their context.
func (l *loop) reportStuck() {
	for _, a := range l.running() {
		ended, timeout := a.stopped, a.worker.attributes.Timeout
		if ended.IsZero() && timeout != worker.NoTimeout {
			ended = a.began.Add(timeout)
		}
		if !a.reported && !ended.IsZero() && time.Since(ended) >= stuckAfter {
			a.reported = true
			l.log.Error("a handler ignores its context, and keeps its slot and its job until it returns",
				"worker", a.claim.Worker, "id", a.claim.ID, "running", time.Since(a.began).Round(time.Second))
		}
	}
}

func (l *loop) complain(err error) {
	if !l.failing {
		l.failing = true
		l.log.Error("cannot write to the database; starting no jobs, and keeping results until it works again", "error", err)
	}
}

// abandon ends a loop that may write no more. It holds the process's lock until the handlers have returned.
func (l *loop) abandon(err error) {
	// A program may close the file as soon as it has asked for the shutdown.
	if l.collect(); !errors.Is(err, store.ErrClosed) || l.serving.Err() == nil || !l.isIdle() {
		l.failed <- err
	}
	for len(l.running()) > 0 {
		<-l.wake
	}
}
