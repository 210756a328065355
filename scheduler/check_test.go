package scheduler_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/laneway/laneway/scheduler"
	"github.com/laneway/laneway/worker"
)

func TestDefaultRoutes(t *testing.T) {
	cores := runtime.GOMAXPROCS(0)
	for _, c := range []struct {
		attributes worker.Attributes
		lane       string
		slots      int
	}{
		{worker.Attributes{Urgency: worker.High, Boundary: worker.CPU}, "urgent_cpu", cores},
		{worker.Attributes{Urgency: worker.High}, "urgent", 16},
		{worker.Attributes{Urgency: worker.Throttled, Boundary: worker.Memory}, "memory", 1},
		{worker.Attributes{Urgency: worker.Throttled, External: true}, "throttled", 2},
		{worker.Attributes{External: true, Boundary: worker.CPU}, "external", 32},
		{worker.Attributes{Boundary: worker.CPU}, "cpu", max(1, cores-1)},
		{worker.Attributes{}, "default", 16},
	} {
		plan, err := scheduler.Check(scheduler.Config{}, define("w", c.attributes).Handle(succeed))
		require.NoError(t, err)
		assert.Equal(t, c.lane, plan.Workers[0].Lane)
		assert.Equal(t, c.slots, plan.Workers[0].Slots)
	}
}

func TestOwnRoutesComeFirst(t *testing.T) {
	plan, err := scheduler.Check(scheduler.Config{
		Routes: []scheduler.Route{{Selector: "tags=imports", Lane: "imports"}, {Selector: "urgency=default,high"}},
		Slots:  map[string]int{"alone": 3},
	},
		define("import", worker.Attributes{Urgency: worker.High, Tags: []string{"imports"}}).Handle(succeed),
		define("alone", worker.Attributes{Urgency: worker.High}).Handle(succeed))
	require.NoError(t, err)
	first, second := plan.Workers[0], plan.Workers[1]
	assert.Equal(t, []any{"imports", "tags=imports", 8}, []any{first.Lane, first.Rule, first.Slots})
	assert.Equal(t, []any{"alone", 3}, []any{second.Lane, second.Slots})
	assert.Len(t, plan.Warnings, 1)
}

func TestStartUpListsEveryFaultWithItsPlace(t *testing.T) {
	fine := define("fine", worker.Attributes{})
	zoned := fine.Cron("zoned", "@daily", item{})
	zoned.Timezone = "Mars/Olympus"
	err := scheduler.Run(t.Context(), open(t).DB, scheduler.Config{
		Categories: []string{"testing"},
		Routes:     []scheduler.Route{{Selector: "urgency=hgih", Lane: "x"}},
		Slots:      map[string]int{"defualt": 4, "cpu": 0},
		Flags:      map[string]scheduler.Percent{"maintenance": 150},
		Cron:       []worker.Cron{fine.Cron("odd", "61 * * * *", item{}), zoned, define("absent", worker.Attributes{}).Cron("lost", "@daily", item{})},
		Only:       "fnie",
		Role:       "backup",
	},
		fine.Handle(succeed), fine.Handle(succeed),
		define("notify", worker.Attributes{Urgency: worker.High, External: true, RateLimit: "fast", PauseControl: "maintenace"}).Handle(succeed),
		worker.Define[item]("stray", worker.Attributes{Category: "testng"}).Handle(succeed))

	var faults worker.Faults
	require.ErrorAs(t, err, &faults)
	var places []string
	for _, fault := range faults {
		places = append(places, fault.Kind+"/"+fault.Name+"/"+fault.Key)
	}
	assert.ElementsMatch(t, []string{
		"worker/fine/", "worker/notify/urgency", "worker/notify/rate_limit", "worker/notify/pause_control", "worker/stray/feature_category",
		"route/urgency=hgih/", "lane/defualt/", "lane/cpu/", "flag/maintenance/",
		"cron entry/odd/schedule", "cron entry/zoned/timezone", "cron entry/lost/worker", "//only", "//role",
	}, places)
	for _, meant := range []string{"default", "maintenance", "testing", "fine"} {
		assert.ErrorContains(t, err, `did you mean "`+meant+`"?`)
	}
}

func readGitLab(t *testing.T, name string, into any) {
	folder := os.Getenv("LANEWAY_GITLAB_DATA")
	if folder == "" {
		t.Skip("set LANEWAY_GITLAB_DATA to the folder with GitLab's workers and routing rules")
	}
	data, err := os.ReadFile(filepath.Join(folder, name))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, into))
}

func TestGitLabsWorkersAreAcceptedAndRoutedAsGitLabRoutesThem(t *testing.T) {
	var workers []struct {
		Name string `json:"worker_name"`
		worker.Attributes
	}
	var routing struct {
		Rules [][2]string
		Lanes map[string]string `json:"lane_by_worker"`
	}
	readGitLab(t, "workers.json", &workers)
	readGitLab(t, "routing_production.json", &routing)
	require.Len(t, workers, 572)

	var config scheduler.Config
	for _, rule := range routing.Rules {
		config.Routes = append(config.Routes, scheduler.Route{Selector: rule[0], Lane: rule[1]})
	}
	var handlers []worker.Handler
	for _, w := range workers {
		handlers = append(handlers, worker.Define[item](w.Name, w.Attributes).Handle(func(context.Context, *itemJob) error { return nil }))
	}
	q := open(t)
	q.serve(config, handlers...).drain()

	overview := q.overview()
	require.Len(t, overview.Workers, 572)
	for _, w := range overview.Workers {
		want, listed := routing.Lanes[w.Name]
		require.True(t, listed, w.Name)
		if want == "" {
			want = w.Name
		}
		assert.Equal(t, want, w.Lane, w.Name)
	}
}
