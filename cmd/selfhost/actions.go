package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/laneway/laneway/cmd/selfhost/internal/term"
	"github.com/laneway/laneway/store"
)

// A choice is the jobs that an action is for.
type choice struct {
	IDs []number `arg:"" optional:"" name:"id" help:"The jobs. If the action does not fit one of them, none is changed."`
	filterFlags
	All bool `help:"Every job that the action fits, of any worker."`
}

type (
	retryCmd  struct{ choice }
	cancelCmd struct{ choice }
	deleteCmd struct{ choice }
)

func (*retryCmd) Help() string {
	return `A dead job gets one more attempt. A filter with no --state takes the jobs that are dead or retrying.

Examples:

  selfhost jobs retry 42 43
  selfhost jobs retry --state dead --worker notify`
}

func (*cancelCmd) Help() string {
	return `Examples:

  selfhost jobs cancel 42
  selfhost jobs cancel --worker import --state ready`
}

func (*deleteCmd) Help() string {
	return `Examples:

  selfhost jobs delete 42
  selfhost jobs delete --state dead`
}

func (c *retryCmd) Run(ctx context.Context, a *app) error {
	// Retrying a worker's jobs must not bring forward those that are scheduled for next month.
	return c.apply(ctx, a, store.Retry, "retried", store.Retrying, store.Dead)
}

func (c *cancelCmd) Run(ctx context.Context, a *app) error {
	return c.apply(ctx, a, store.Cancel, "cancelled", "")
}

func (c *deleteCmd) Run(ctx context.Context, a *app) error {
	return c.apply(ctx, a, store.Delete, "deleted", "")
}

func (c *choice) Validate() error {
	switch filtered := c.State != "" || c.Worker != nil || c.All; {
	case filtered && len(c.IDs) > 0:
		return errors.New("give ids or a filter, not both")
	case !filtered && len(c.IDs) == 0:
		return errors.New("say which jobs: by their ids, or with --state, --worker or --all")
	}
	return nil
}

// apply does the action. A filter with no state of its own takes the given ones, where "" is any.
func (c *choice) apply(ctx context.Context, a *app, action store.Action, done string, states ...store.State) error {
	if c.State != "" {
		if states = []store.State{store.State(c.State)}; !action.Allows(states[0]) {
			return usageError{fmt.Errorf("cannot %s jobs that are %s; see selfhost jobs %[1]s --help", action, c.State)}
		}
	}
	filter, err := c.filter(ctx, a)
	if err != nil {
		return err
	}
	var changed int
	if len(c.IDs) > 0 {
		var ids []int64
		for _, id := range slices.Compact(slices.Sorted(slices.Values(c.IDs))) {
			ids = append(ids, int64(id))
		}
		if err := a.db.Apply(ctx, action, ids...); err != nil {
			return err
		}
		changed, states = len(ids), nil
	}
	for _, filter.State = range states {
		step, err := a.db.ApplyAll(ctx, action, filter)
		if changed += step; err != nil {
			return fmt.Errorf("%w; %s %s before that", err, done, term.Count(changed, "job"))
		}
	}
	a.print(struct {
		Action  store.Action `json:"action"`
		Changed int          `json:"changed"`
	}{action, changed}, "%s %s", done, term.Count(changed, "job"))
	return nil
}
