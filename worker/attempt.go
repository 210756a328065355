package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/laneway/laneway/lb"
	"github.com/laneway/laneway/store"
)

// Runtime is what a scheduler lends to the attempts of one worker.
type Runtime struct {
	DB       *store.DB
	Logger   *slog.Logger
	Lane     string
	Balancer *lb.Balancer // may be nil
	// Flag draws the named flag.
	Flag func(name string) bool

	sampled atomic.Int64 // when an attempt's CPU time was last measured
}

const (
	// lagDelay is how long a delayed job is put back for when no replica has caught up.
	lagDelay = 15 * time.Second
	// sampleEvery spaces out a worker's CPU measurements, because each ties up a thread.
	sampleEvery = 100 * time.Millisecond
	maxError    = 16 << 10
)

var errGoexit = errors.New("the handler ended its goroutine with runtime.Goexit")

type attempt struct {
	Handler
	runtime   *Runtime
	claim     *store.Claim
	notebook  notebook
	completed atomic.Bool

	result store.Result
	scope  *lb.Scope
	lagged bool // the handler was not run, because no replica had caught up
}

// Run runs one attempt on the calling goroutine and logs it. It hands the result to report,
// which it calls exactly once even if the handler ends the goroutine. It is for schedulers.
func (h Handler) Run(ctx context.Context, rt *Runtime, claim *store.Claim, report func(store.Result)) {
	a := &attempt{Handler: h, runtime: rt, claim: claim}
	a.result = store.Result{Claim: claim, Started: rt.DB.Now()}
	ctx = context.WithValue(ctx, attemptKey{}, a)
	if timeout := h.attributes.Timeout; timeout != NoTimeout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, ErrTimeout)
		defer cancel()
	}
	err := errGoexit
	defer func() {
		a.measure()
		a.judge(ctx, err)
		a.log(ctx)
		report(a.result)
	}()
	err = a.call(ctx)
}

func (a *attempt) call(ctx context.Context) (err error) {
	defer catch(&err)
	rt, claim := a.runtime, a.claim
	if claim.Args == nil {
		return Permanent(errors.New("the job's arguments are missing from the file, which is damaged"))
	}
	if rt.Balancer.HasReplicas() {
		if a.scope, err = rt.Balancer.Begin(ctx, a.replicaRequest()); err != nil {
			a.lagged = errors.Is(err, lb.ErrLagging)
			return err
		}
		defer a.scope.Close()
		ctx = a.scope.Context(ctx)
	}
	if now, last := time.Now().UnixNano(), rt.sampled.Load(); time.Duration(now-last).Abs() >= sampleEvery && rt.sampled.CompareAndSwap(last, now) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if before, ok := threadCPU(); ok {
			defer func() {
				after, _ := threadCPU()
				a.result.Sample.CPU, a.result.Sample.HasCPU = after-before, true
			}()
		}
	}
	return a.run(ctx, &RawJob{
		ID: claim.ID, Worker: claim.Worker, Attempt: claim.Attempt, Args: claim.Args, EnqueuedAt: claim.Enqueued, DB: rt.DB, attempt: a,
	})
}

func (a *attempt) replicaRequest() lb.Request {
	attributes := &a.attributes
	if flag := attributes.ConsistencyFlag; flag != "" && !a.runtime.Flag(flag) {
		return lb.Request{Mode: lb.Always}
	}
	wait := 1500 * time.Millisecond
	if attributes.Urgency == High {
		wait = 500 * time.Millisecond
	}
	return lb.Request{
		Mode: attributes.Consistency, Overrides: attributes.ConsistencyOverrides,
		Position: a.claim.Position, Wait: wait, MayDefer: !a.claim.Lagged,
	}
}

func (a *attempt) measure() {
	a.notebook.close()
	result, sample := &a.result, &a.result.Sample
	result.Notes = a.notebook.Notes
	sample.Wait = max(0, result.Started.Sub(a.claim.Due))
	sample.Run = max(0, a.runtime.DB.Now().Sub(result.Started))
	sample.Overran = sample.Run > a.attributes.Urgency.RunTarget()
	if a.notebook.hasCPU {
		sample.CPU, sample.HasCPU = a.notebook.cpu, true
	}
	if a.scope != nil {
		sample.Route = string(a.scope.Route())
	}
}

// judge decides what becomes of the job.
func (a *attempt) judge(ctx context.Context, err error) {
	result := &a.result
	if err == nil || a.completed.Load() {
		result.State = store.Done
		return
	}
	if a.lagged {
		result.State, result.Due = store.Scheduled, a.runtime.DB.Now().Add(lagDelay)
		result.Position, result.Lagged = a.claim.Position, true
		return
	}
	// The next attempt must see what this one wrote. Without a position it uses the primary.
	if a.attributes.mayUseReplica() && ctx.Err() == nil {
		result.Position, _ = a.runtime.Balancer.Position(context.WithoutCancel(ctx))
	}
	if failure := a.weigh(context.Cause(ctx), err); failure != nil {
		a.fail(store.Retrying, failure)
		result.Due, result.Backoff = a.runtime.DB.Now().Add(backoff(a.claim.Attempt)), true
		if a.claim.Attempt > a.attributes.Retries {
			result.State = store.Dead
		}
	}
}

// weigh judges a handler's error. It runs the user's code, in the error's methods and
// in RetryDelay, and returns a panic in that.
func (a *attempt) weigh(cause, err error) (failure error) {
	defer catch(&failure)
	result, now := &a.result, a.runtime.DB.Now()
	if delay, ok := errors.AsType[snooze](err); ok {
		result.State, result.Due = store.Scheduled, now.Add(time.Duration(delay))
		return nil
	}
	if errors.Is(cause, ErrShutdown) || errors.Is(cause, ErrCancelled) {
		result.State, result.Lagged = store.Ready, a.claim.Lagged
		return nil
	}
	if errors.Is(cause, ErrTimeout) {
		err = fmt.Errorf("%w after %v: %w", ErrTimeout, a.attributes.Timeout, err)
	}
	if IsPermanent(err) || a.claim.Attempt > a.attributes.Retries {
		a.fail(store.Dead, err)
		return nil
	}
	a.fail(store.Retrying, err)
	delay, given := RetryDelay(err)
	switch {
	case given:
	case a.attributes.RetryDelay != nil:
		delay = max(0, a.attributes.RetryDelay(a.claim.Attempt))
	default:
		delay, result.Backoff = backoff(a.claim.Attempt), true
	}
	result.Due = now.Add(delay)
	return nil
}

func (a *attempt) fail(state store.State, err error) {
	text := err.Error()
	if len(text) > maxError {
		text = text[:maxError] + "…"
	}
	a.result.State, a.result.Error = state, strings.ToValidUTF8(text, "\uFFFD")
}

// log writes the attempt's one line. It leaves the arguments out, because they may be private.
func (a *attempt) log(ctx context.Context) {
	result, sample := &a.result, &a.result.Sample
	level, outcome := slog.LevelInfo, string(result.State)
	switch {
	case result.State == store.Done:
	case errors.Is(context.Cause(ctx), ErrCancelled):
		outcome = string(store.Cancelled)
	case result.State == store.Retrying:
		level = slog.LevelWarn
	case result.State == store.Dead:
		level = slog.LevelError
	case a.lagged:
		outcome = "lagging"
	case result.State == store.Scheduled:
		outcome = "snoozed"
	default:
		outcome = "interrupted"
	}
	if !a.runtime.Logger.Enabled(ctx, level) {
		return
	}
	fields := append(make([]slog.Attr, 0, 13),
		slog.String("worker", a.claim.Worker), slog.Int64("id", a.claim.ID), slog.Int("attempt", a.claim.Attempt),
		slog.String("lane", a.runtime.Lane), slog.String("urgency", string(a.attributes.Urgency)),
		slog.String("category", a.attributes.Category), slog.String("outcome", outcome),
		slog.Duration("wait", sample.Wait.Round(time.Microsecond)), slog.Duration("duration", sample.Run.Round(time.Microsecond)))
	if sample.HasCPU {
		fields = append(fields, slog.Duration("cpu", sample.CPU.Round(time.Microsecond)))
	}
	if sample.Route != "" {
		fields = append(fields, slog.String("route", sample.Route))
	}
	if cause := a.scope.Cause(); cause != nil {
		fields = append(fields, slog.String("fallback", cause.Error()))
	}
	if result.Error != "" {
		fields = append(fields, slog.String("error", result.Error))
	}
	a.runtime.Logger.LogAttrs(ctx, level, "job", fields...)
}
