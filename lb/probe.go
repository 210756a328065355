package lb

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	primaryPatience = 2 * time.Second        // for a primary to give its position
	replicaPatience = 500 * time.Millisecond // for a replica to show a sign of life
	rest            = time.Second            // for which a server is left alone after a failure
)

var errSilent = errors.New("no answer in time")

// probe asks one server for its mark. At most one question is under way, and all who ask meanwhile
// share the next one: an answer is never older than the call that gets it.
type probe struct {
	ask      func(context.Context) (mark, error)
	patience time.Duration

	mu       sync.Mutex
	askedAt  time.Time // zero while no question is under way
	next     *answer
	failure  error // of the last question
	failedAt time.Time
}

type answer struct {
	ready chan struct{}
	mark  mark
	err   error
}

// take returns the server's mark. It fails at once while the server rests or hangs.
func (p *probe) take(ctx context.Context) (mark, error) {
	a, err := p.request()
	if err != nil {
		return mark{}, err
	}
	select {
	case <-a.ready:
		return a.mark, a.err
	case <-time.After(p.patience):
		return mark{}, errSilent
	case <-ctx.Done():
		return mark{}, context.Cause(ctx)
	}
}

func (p *probe) request() (*answer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.askedAt.IsZero()
	switch {
	case p.failure != nil && time.Since(p.failedAt) < rest:
		return nil, p.failure
	case !idle && time.Since(p.askedAt) > p.patience:
		return nil, errSilent
	}
	if p.next == nil {
		p.next = &answer{ready: make(chan struct{})}
	}
	if idle {
		p.askedAt = time.Now()
		go p.serve()
	}
	return p.next, nil
}

func (p *probe) serve() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var failure error
	for p.next != nil {
		a := p.next
		p.next, p.askedAt, a.err = nil, time.Now(), failure
		if failure == nil {
			p.mu.Unlock()
			// The question is shared, so no caller's context may end it.
			ctx, cancel := context.WithTimeout(context.Background(), p.patience)
			a.mark, a.err = p.ask(ctx)
			cancel()
			p.mu.Lock()
			failure = a.err
			p.failure, p.failedAt = failure, time.Now()
		}
		close(a.ready)
	}
	p.askedAt = time.Time{}
}

// fail records a failure that was seen outside the probe.
func (p *probe) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure, p.failedAt = err, time.Now()
}

// suspect reports whether the server has not answered since it last failed.
func (p *probe) suspect() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failure != nil
}

// bounded returns f's result, or gives up when ctx ends even if f does not. Not every driver heeds
// a context while it waits for a lock or a dead peer.
func bounded[T any](ctx context.Context, f func(context.Context) (T, error)) (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = f(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		var zero T
		return zero, context.Cause(ctx)
	}
}
