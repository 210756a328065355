package main

import "github.com/laneway/laneway/scheduler/admin"

type alertsCmd struct{}

func (*alertsCmd) Help() string {
	return `The rules go with the metrics that serve offers at /metrics.

Examples:

  selfhost alerts > laneway-alerts.yml`
}

func (*alertsCmd) Run(a *app) error {
	if a.JSON {
		a.out.JSON(struct {
			Rules string `json:"rules"`
		}{admin.AlertRules()})
	} else {
		a.out.Block("", admin.AlertRules())
	}
	return nil
}
