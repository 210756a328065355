package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/laneway/laneway/worker"
)

// A sizing is the fewest slots that passed in each pool, and the jobs' waits with those.
type sizing struct {
	slots map[string]int
	waits []time.Duration
	plays int
}

// fewestSlots bisects each pool's slots. Pools share nothing, so one play tests a count for each.
func fewestSlots(ctx context.Context, s setup, workers []*profile, jobs []job) (sizing, error) {
	st, err := newStage(s, workers, jobs)
	if err != nil {
		return sizing{}, err
	}
	// With a slot for every job at the busiest moment, none waits.
	best, tooFew := sizing{slots: map[string]int{}, waits: make([]time.Duration, len(jobs))}, map[string]int{}
	for _, lane := range st.lanes {
		if best.slots[lane] == 0 {
			best.slots[lane] = max(1, mostAtOnce(jobs, best.waits, func(w *profile) bool { return st.lanes[w] == lane }))
		}
	}
	for ; ; best.plays++ {
		trial := map[string]int{}
		for lane, enough := range best.slots {
			if enough > tooFew[lane]+1 {
				trial[lane] = (enough + tooFew[lane]) / 2
			}
		}
		if len(trial) == 0 {
			return best, nil
		}
		played, err := st.perform(ctx, trial)
		if err != nil {
			return sizing{}, err
		}
		for lane, slots := range trial {
			if played.failed[lane] {
				tooFew[lane] = slots
			} else {
				best.slots[lane] = slots
			}
		}
		for i, j := range jobs {
			if lane := st.lanes[j.worker]; trial[lane] > 0 && !played.failed[lane] {
				best.waits[i] = played.waits[i]
			}
		}
	}
}

// mostAtOnce returns how many jobs of the chosen workers ran together at most.
func mostAtOnce(jobs []job, waits []time.Duration, chosen func(*profile) bool) (most int) {
	changes := map[time.Duration]int{}
	for i, j := range jobs {
		if chosen(j.worker) {
			changes[j.due+waits[i]]++
			changes[j.due+waits[i]+j.run]--
		}
	}
	running := 0
	for _, moment := range slices.Sorted(maps.Keys(changes)) {
		running += changes[moment]
		most = max(most, running)
	}
	return most
}

func (s sizing) total() (total int) {
	for _, slots := range s.slots {
		total += slots
	}
	return total
}

// pools lists the largest pools.
func (s sizing) pools() string {
	const most = 7
	lanes := slices.SortedFunc(maps.Keys(s.slots), func(a, b string) int { return cmp.Or(s.slots[b]-s.slots[a], strings.Compare(a, b)) })
	var parts []string
	for _, lane := range lanes[:min(most, len(lanes))] {
		parts = append(parts, fmt.Sprintf("%s %d", lane, s.slots[lane]))
	}
	if len(lanes) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(lanes)-most))
	}
	return strings.Join(parts, ", ")
}

// columns gives the sizing's part of a row in the table of results.
func (s sizing) columns(jobs []job) string {
	p99 := func(urgency worker.Urgency) time.Duration {
		var waits []time.Duration
		for i, j := range jobs {
			if cmp.Or(j.worker.Urgency, worker.Low) == urgency {
				waits = append(waits, s.waits[i])
			}
		}
		if slices.Sort(waits); len(waits) == 0 {
			return 0
		}
		return waits[(len(waits)-1)*99/100]
	}
	bound := func(boundary worker.Boundary) int {
		return mostAtOnce(jobs, s.waits, func(w *profile) bool { return w.Boundary == boundary })
	}
	return fmt.Sprintf("%d\t%v\t%v\t%d\t%d", s.total(), p99(worker.High), p99(worker.Low), bound(worker.CPU), bound(worker.Memory))
}
