package main

import (
	"github.com/laneway/laneway/cmd/selfhost/internal/config"
	"github.com/laneway/laneway/cmd/selfhost/internal/term"
)

type checkCmd struct{}

func (*checkCmd) Help() string {
	return `It checks the config as serve does at start-up, this machine's commands and secrets included, and lists every fault. It does not touch the database.

Examples:

  selfhost check
  selfhost check --config /var/lib/laneway/laneway.yaml`
}

func (*checkCmd) Run(a *app) error {
	if a.configPath() == "" {
		return noConfig()
	}
	if err := a.load(config.ToServe); err != nil {
		return err
	}
	c := a.config
	lanes := map[string]bool{}
	for _, w := range c.Workers {
		lanes[w.Placed.Lane] = true
	}
	for _, warning := range c.Warnings {
		a.note("%s: warning: %s", c.Path, warning)
	}
	a.print(struct {
		Config  string `json:"config"`
		Workers int    `json:"workers"`
		Lanes   int    `json:"lanes"`
		Cron    int    `json:"cron_entries"`
	}{c.Path, len(c.Workers), len(lanes), len(c.Scheduler.Cron)}, "%s is valid: %s in %s, %s",
		c.Path, term.Count(len(c.Workers), "worker"), term.Count(len(lanes), "lane"), term.Count(len(c.Scheduler.Cron), "cron entry"))
	return nil
}
