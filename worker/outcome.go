package worker

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"time"
)

// The reasons why an attempt's context ends, as [context.Cause] gives them.
var (
	// ErrShutdown means that the process is stopping. If the handler returns an error,
	// the job is put back with nothing counted against it.
	ErrShutdown = errors.New("the process is shutting down")
	// ErrCancelled means that someone has cancelled the job.
	ErrCancelled = errors.New("the job was cancelled")
	// ErrTimeout means that the attempt has run for its worker's Timeout.
	ErrTimeout = errors.New("timed out")
)

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error that no retry would mend: the job ends as dead. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

// IsPermanent reports whether err is, or wraps, an error from [Permanent].
func IsPermanent(err error) bool { return errors.As(err, new(permanent)) }

type snooze time.Duration

func (s snooze) Error() string { return "snoozed for " + time.Duration(s).String() }

// Snooze returns an error that has the job run again after the delay, with no attempt spent.
func Snooze(delay time.Duration) error { return snooze(max(0, delay)) }

// IsSnooze reports whether err is, or wraps, an error from [Snooze], and so no failure.
func IsSnooze(err error) bool { return errors.As(err, new(snooze)) }

type retryAfter struct {
	error
	delay time.Duration
}

func (r retryAfter) Unwrap() error { return r.error }

// RetryAfter marks a failure that knows when to try again. It spends an attempt like any other,
// and the delay replaces the worker's own. It returns nil for nil.
func RetryAfter(delay time.Duration, err error) error {
	if err == nil {
		return nil
	}
	return retryAfter{err, max(0, delay)}
}

// RetryDelay returns the delay that [RetryAfter] gave err, if it gave one.
func RetryDelay(err error) (delay time.Duration, given bool) {
	after, given := errors.AsType[retryAfter](err)
	return after.delay, given
}

// catch turns a panic into an error with its stack. It must be deferred.
func catch(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
	}
}

// backoff returns the default delay after a failed attempt, which counts from 1.
func backoff(attempt int) time.Duration {
	const longest = 7 * 24 * time.Hour
	n := min(max(attempt-1, 0), 30)
	jitter := rand.N(time.Duration(n+1) * 10 * time.Second)
	return min(time.Duration(n*n*n*n+15)*time.Second+jitter, longest)
}
