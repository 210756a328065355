package main

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/laneway/laneway/worker"
)

// The workload and the pass criterion. They were fixed before the first run; README.md states them.
const (
	tick = 500 * time.Millisecond // arrivals and run times are multiples of it

	steadyRate                  = 15 // jobs a second
	burstEvery                  = time.Minute
	burstSpread                 = 5 * time.Second
	smallestBurst, largestBurst = 50.0, 500.0

	// A worker passes if this share of its jobs, at most, start past its wait target.
	toleratedLate = 0.01
	// throttledWait stands in for the target that throttled work lacks. Without one,
	// a single slot with a backlog that grows for ever would pass.
	throttledWait = 15 * time.Minute
)

// A kind is the workers whose jobs are drawn alike.
type kind struct {
	example    worker.Attributes
	workers    int     // in the generated set
	share      float64 // of the steady jobs, and of the bursts
	median     time.Duration
	sigma      float64 // of the run time's logarithm
	burstScale float64
}

func kinds() []kind {
	const ms = time.Millisecond
	return []kind{
		{worker.Attributes{Urgency: worker.High, Boundary: worker.CPU}, 22, 0.15, 500 * ms, 0.8, 1},
		{worker.Attributes{Urgency: worker.High}, 29, 0.25, 500 * ms, 0.8, 1},
		{worker.Attributes{Boundary: worker.Memory}, 12, 0.01, 15000 * ms, 0.8, 0.1},
		{worker.Attributes{Urgency: worker.Throttled}, 12, 0.02, 5000 * ms, 1, 1},
		{worker.Attributes{External: true}, 78, 0.12, 3000 * ms, 1.2, 1},
		{worker.Attributes{Boundary: worker.CPU}, 39, 0.10, 2000 * ms, 1, 1},
		{worker.Attributes{}, 380, 0.35, 1000 * ms, 1.2, 1},
	}
}

// covers reports whether a worker has everything that the kind's example declares.
func (k *kind) covers(w *profile) bool {
	e := &k.example
	return cmp.Or(e.Urgency, w.Urgency) == w.Urgency && cmp.Or(e.Boundary, w.Boundary) == w.Boundary && (w.External || !e.External)
}

type job struct {
	worker   *profile
	due, run time.Duration
}

func (w *profile) waitTarget() time.Duration { return cmp.Or(w.Urgency.WaitTarget(), throttledWait) }

// A source is one worker's part in the workload.
type source struct {
	*profile
	kind *kind
	upTo float64 // the shares of this source and those before it
}

// sourcesOf ranks each kind's workers at random, and shares its jobs out in proportion to 1/rank.
func sourcesOf(workers []*profile, random *rand.Rand) (sources []source) {
	rest, sum := slices.Clone(workers), 0.0
	random.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
	for _, k := range kinds() {
		members := slices.DeleteFunc(slices.Clone(rest), func(w *profile) bool { return !k.covers(w) })
		rest = slices.DeleteFunc(rest, k.covers)
		harmonic := 0.0
		for rank := range members {
			harmonic += 1 / float64(rank+1)
		}
		for rank, w := range members {
			sum += k.share / float64(rank+1) / harmonic
			sources = append(sources, source{w, &k, sum})
		}
	}
	return sources
}

// newWorkload returns jobs in the order of their due times.
func newWorkload(workers []*profile, seed uint64, length time.Duration) (jobs []job) {
	random := rand.New(rand.NewPCG(seed, 0))
	sources := sourcesOf(workers, random)
	draw := func() source {
		at := random.Float64() * sources[len(sources)-1].upTo
		i, _ := slices.BinarySearchFunc(sources, at, func(s source, at float64) int { return cmp.Compare(s.upTo, at) })
		return sources[i]
	}
	within := func(span time.Duration) time.Duration { return time.Duration(random.Int64N(int64(span))) }
	add := func(s source, due time.Duration) {
		run := time.Duration(float64(s.kind.median) * math.Exp(s.kind.sigma*random.NormFloat64()))
		jobs = append(jobs, job{s.profile, due.Truncate(tick), min(max(tick, run.Round(tick)), s.Urgency.RunTarget())})
	}
	for range int(steadyRate * length.Seconds()) {
		add(draw(), within(length))
	}
	for range max(1, length/burstEvery) {
		s, start := draw(), within(length)
		for range int(s.kind.burstScale * smallestBurst * math.Pow(largestBurst/smallestBurst, random.Float64())) {
			add(s, start+within(burstSpread))
		}
	}
	slices.SortStableFunc(jobs, func(a, b job) int { return cmp.Compare(a.due, b.due) })
	return jobs
}
