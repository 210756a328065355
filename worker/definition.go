// Package worker says what a job is: a worker's attributes, its typed arguments, how its jobs
// are enqueued, and how one attempt runs. Package scheduler decides when.
//
//	type Welcome struct{ UserID int64 }
//
//	var SendWelcome = worker.Define[Welcome]("send_welcome", worker.Attributes{Category: "onboarding", External: true})
//
// A producer needs only the definition. A process that runs the jobs gives it a handler
// with [Definition.Handle].
package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/laneway/laneway/store"
	"github.com/laneway/laneway/worker/selector"
)

// A Declaration is a worker's name and attributes: the part of a [Definition] or a [Handler]
// that does not depend on the type of its arguments.
type Declaration struct {
	attributes Attributes
	keying     keying
	rate       Rate
	stored     store.Definition
	faults     Faults
}

// Name returns the worker's name.
func (d *Declaration) Name() string { return d.stored.Name }

// Attributes returns the worker's attributes, with the defaults filled in.
func (d *Declaration) Attributes() Attributes { return d.attributes.complete() }

// Rate returns the worker's rate limit.
func (d *Declaration) Rate() Rate { return d.rate }

// Faults returns what is wrong with the declaration. A worker with faults can be neither enqueued nor run.
func (d *Declaration) Faults() Faults { return slices.Clone(d.faults) }

// Stored returns the worker as the file describes it, before any routing.
func (d *Declaration) Stored() store.Definition { return d.stored }

// Subject returns what selectors see of the worker.
func (d *Declaration) Subject() selector.Subject {
	a := &d.attributes
	return selector.Subject{
		Name: d.Name(), Category: a.Category, Urgency: string(a.Urgency), Boundary: string(a.Boundary),
		External: a.External, Tags: slices.Clone(a.Tags),
	}
}

// A Definition is a worker whose jobs have arguments of type A, stored as JSON.
type Definition[A any] struct {
	Declaration
	loose bool // A has room for JSON of no fixed type
}

// Define declares a worker. The name identifies its jobs in the file, so keep it stable.
// Faults in the declaration are reported when a job is enqueued and when a scheduler starts.
func Define[A any](name string, attributes Attributes) *Definition[A] {
	d := &Definition[A]{loose: holdsInterface(reflect.TypeFor[A](), map[reflect.Type]bool{})}
	d.attributes = attributes.complete()
	r := rules{worker: name}
	r.check(&d.attributes)
	r.checkArgs(reflect.TypeFor[A](), &d.attributes)
	d.faults = r.faults
	d.rate, _ = parseRate(attributes.RateLimit)
	d.keying = keyingOf(&d.attributes)
	// Only a share that is not a number fails to encode, and that is among the faults.
	encoded, _ := json.Marshal(d.attributes)
	d.stored = store.Definition{Name: name, Attributes: string(encoded), Keying: d.keying.String()}
	return d
}

// FromStored returns the definition of a worker that another program has stored, with which
// jobs can be enqueued as JSON. Attributes that are functions are not stored.
func FromStored(stored store.Definition) (*Definition[json.RawMessage], error) {
	var attributes Attributes
	if err := json.Unmarshal([]byte(stored.Attributes), &attributes); err != nil {
		return nil, fmt.Errorf("worker %q: its stored definition is damaged; restart its owner to rewrite it: %w", stored.Name, err)
	}
	return Define[json.RawMessage](stored.Name, attributes), nil
}

// Func runs one attempt of a job whose arguments have not been decoded.
type Func func(ctx context.Context, job *RawJob) error

// Middleware wraps the running of attempts. It sees a handler's panic, and arguments that
// do not decode, as errors.
type Middleware func(next Func) Func

// A Handler is a worker together with the function that runs its jobs.
type Handler struct {
	*Declaration
	run Func
}

// Handle returns a handler for a scheduler. An attempt succeeds if handle returns nil, and is
// retried if it returns an error or panics; see [Permanent], [Snooze] and [RetryAfter] for other ends.
// It should return soon after ctx ends, and may be run again after a crash.
func (d *Definition[A]) Handle(handle func(ctx context.Context, job *Job[A]) error) Handler {
	return Handler{&d.Declaration, func(ctx context.Context, raw *RawJob) (err error) {
		defer catch(&err)
		job := &Job[A]{ID: raw.ID, Worker: raw.Worker, Attempt: raw.Attempt, EnqueuedAt: raw.EnqueuedAt, DB: raw.DB, attempt: raw.attempt}
		if err := decode(raw.Args, &job.Args, d.loose); err != nil {
			return fmt.Errorf("the arguments do not decode: %w", err)
		}
		return handle(ctx, job)
	}}
}

// With returns the handler wrapped in middleware, the first outermost.
func (h Handler) With(middleware ...Middleware) Handler {
	for _, wrap := range slices.Backward(middleware) {
		h.run = wrap(h.run)
	}
	return h
}
