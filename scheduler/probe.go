package scheduler

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// askEvery is how long an answer of a limit function or a pause strategy stands.
	askEvery = 250 * time.Millisecond
	// askPatience is how long one may take before its worker is held.
	askPatience = time.Second
	askTimeout  = 10 * time.Second
)

var (
	errAsking = errors.New("being asked")
	errHangs  = fmt.Errorf("it has not answered in %v", askPatience)
)

// A probe asks one of the user's functions on a goroutine of its own, so that the scheduler
// never waits for it. There is at most one call at a time.
type probe[T any] struct {
	ask  func(context.Context) (T, error)
	wake chan<- struct{}

	mu       sync.Mutex
	value    T
	err      error
	answered time.Time // zero if the answer is not to be used
	asked    time.Time // zero unless a call is under way
	epoch    int       // an answer counts only in the epoch of its question
}

// get returns the standing answer, and asks again if that is old. Without one it returns errAsking.
func (p *probe[T]) get(ctx context.Context) (T, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if p.asked.IsZero() && now.Sub(p.answered) >= askEvery {
		p.asked = now
		go p.call(ctx, p.epoch)
	}
	switch {
	case !p.asked.IsZero() && now.Sub(p.asked) >= askPatience:
		return p.value, errHangs
	case now.Sub(p.answered) >= askEvery+askPatience:
		return p.value, errAsking
	}
	return p.value, p.err
}

func (p *probe[T]) call(ctx context.Context, epoch int) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var value T
	err := errors.New("it ended its goroutine")
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("panic: %v", failure)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.asked = (time.Time{}); epoch == p.epoch {
			p.value, p.err, p.answered = value, err, time.Now()
		}
		signal(p.wake)
	}()
	value, err = p.ask(ctx)
}

// forget makes the next get wait for a fresh answer. A nil probe has none.
func (p *probe[T]) forget() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answered = time.Time{}
	p.epoch++
}

func (w *workerState) forgetAnswers() {
	w.limitFunc.forget()
	w.pauseFunc.forget()
}
