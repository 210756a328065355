package main

import (
	"github.com/laneway/laneway/scheduler"
	"github.com/laneway/laneway/worker"
)

// A setup is one way to share slots among workers. Its pools are lanes of the real scheduler.
type setup struct {
	name string
	// declare gives what the scheduler is told of a worker. Jobs are judged by the true profile.
	declare func(profile) profile
	// route gives a route for a worker. Without it, the default routes apply.
	route func(profile) scheduler.Route
}

func setups() []setup {
	truly := func(w profile) profile { return w }
	alike := worker.Attributes{Category: "all"}
	onePool := func(profile) scheduler.Route { return scheduler.Route{Selector: "*", Lane: "shared"} }
	return []setup{
		{"dedicated to each category", truly, func(w profile) scheduler.Route {
			return scheduler.Route{Selector: "feature_category=" + w.Category, Lane: w.Category}
		}},
		{"shared, first come first served", func(profile) profile { return profile{"all", alike} }, onePool},
		{"shared, fair but blind to urgency", func(w profile) profile { return profile{w.Name, alike} }, onePool},
		{"shared, fair and by urgency", truly, onePool},
		{"Laneway's default lanes", truly, nil},
	}
}
