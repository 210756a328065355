package main

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/laneway/laneway/worker"
)

// The answers are worked out by hand. Forty slow jobs of 30 s have 60 s to start, which is three
// waves. Twenty-two quick ones of 1 s come at the same moment and have 10 s, which is eleven waves.
func TestSearchFindsTheFewestSlots(t *testing.T) {
	slow := &profile{"slow", worker.Attributes{Category: "a"}}
	quick := &profile{"quick", worker.Attributes{Category: "b", Urgency: worker.High}}
	jobs := slices.Concat(slices.Repeat([]job{{slow, 0, 30 * time.Second}}, 40), slices.Repeat([]job{{quick, 0, time.Second}}, 22))
	for name, want := range map[string]map[string]int{
		"dedicated to each category":      {"a": 14, "b": 2},
		"Laneway's default lanes":         {"default": 14, "urgent": 2},
		"shared, first come first served": {"shared": 42}, // every slow job goes first
	} {
		t.Run(name, func(t *testing.T) {
			s := setups()[slices.IndexFunc(setups(), func(s setup) bool { return s.name == name })]
			found, err := fewestSlots(t.Context(), s, []*profile{slow, quick}, jobs)
			require.NoError(t, err)
			require.Equal(t, want, found.slots)
			require.Equal(t, 10*time.Second, found.waits[len(jobs)-1], "the last quick job is in the eleventh wave")
			require.LessOrEqual(t, mostAtOnce(jobs, found.waits, func(*profile) bool { return true }), found.total())
		})
	}
}

func TestWorkloadIsFixedByItsSeed(t *testing.T) {
	workers := generateWorkers()
	require.Len(t, workers, 572)
	jobs := newWorkload(workers, 1, time.Minute)
	require.Equal(t, jobs, newWorkload(workers, 1, time.Minute))
	require.NotEqual(t, jobs, newWorkload(workers, 2, time.Minute))
}

func TestGeneratedWorkersHaveGitLabsMix(t *testing.T) {
	folder := os.Getenv("LANEWAY_GITLAB_DATA")
	if folder == "" {
		t.Skip("LANEWAY_GITLAB_DATA is not set")
	}
	rest, _, err := loadWorkers(folder)
	require.NoError(t, err)
	for _, k := range kinds() {
		before := len(rest)
		rest = slices.DeleteFunc(rest, k.covers)
		require.Equal(t, k.workers, before-len(rest), "%+v", k.example)
	}
}

func TestShortRunReportsEverySetUp(t *testing.T) {
	var out strings.Builder
	var workers []*profile
	for _, k := range kinds() {
		workers = append(workers, generateWorkers()[slices.IndexFunc(generateWorkers(), k.covers)])
	}
	require.NoError(t, run(t.Context(), &out, workers, "one of each kind", 1, 2*time.Second))
	for _, s := range setups() {
		require.Regexp(t, `(?m)^`+s.name+` +[1-9]\d* +[1-9]\d* `, out.String())
	}
}
