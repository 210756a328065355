package schedulertest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/laneway/laneway/store"
)

// A Worker is a worker's definition, or its handler.
type Worker interface{ Name() string }

type expectation struct {
	worker, text string
	met          bool
}

// ExpectFailure lets the worker's attempts fail from now on, any number of times, with errors that
// contain text; "" allows all. Such jobs are retried or end as dead, as in production.
// If none has failed in that way by its end, the test fails.
func (q *Queue) ExpectFailure(of Worker, text string) {
	q.expected = append(q.expected, &expectation{worker: of.Name(), text: text})
}

func (q *Queue) expects(worker, message string) (expected bool) {
	for _, e := range q.expected {
		if e.worker == worker && strings.Contains(message, e.text) {
			e.met, expected = true, true
		}
	}
	return expected
}

func (q *Queue) checkExpectations() {
	q.t.Helper()
	if q.t.Failed() || q.t.Skipped() {
		return
	}
	for _, e := range q.expected {
		if !e.met {
			q.t.Errorf("expected %s to fail with an error that contains %q, but it never did", e.worker, e.text)
		}
	}
}

// judge returns the failures since the last call that nobody expected. The file has the last word:
// an error is no failure if its job was cancelled, interrupted or completed.
func (s *session) judge() error {
	s.mu.Lock()
	erred := s.erred
	s.erred = nil
	s.mu.Unlock()

	const most = 10
	var unexpected []string
	for _, a := range erred {
		failures, err := s.q.DB.Failures(s.q.t.Context(), a.job.ID)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(failures, func(f store.Failure) bool { return f.Attempt == a.job.Attempt })
		if i >= 0 && !s.q.expects(a.job.Worker, failures[i].Error) {
			unexpected = append(unexpected, fmt.Sprintf("%s failed in attempt %d: %s", nameOf(a.job), a.job.Attempt, failures[i].Error))
		}
	}
	if len(unexpected) == 0 {
		return nil
	}
	if len(unexpected) > most {
		unexpected = append(unexpected[:most], fmt.Sprintf("and so did %d more", len(unexpected)-most))
	}
	return errors.New(strings.Join(unexpected, "\n") + "\nif that is meant, call ExpectFailure first")
}
