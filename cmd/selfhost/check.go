package main

import (
	"github.com/laneway/laneway/cmd/selfhost/internal/term"
)

type checkCmd struct {
	Only *selection `placeholder:"SELECTOR" help:"Look for the commands and secrets of only the workers that match, as serve --only does."`
}

func (*checkCmd) Help() string {
	return `It checks the config as serve does at start-up, this machine's commands and secrets included, and lists every fault. It does not touch the database.

Examples:

  selfhost check
  selfhost check --config /var/lib/laneway/laneway.yaml`
}

func (c *checkCmd) Run(a *app) error {
	if a.configPath() == "" {
		return noConfig()
	}
	if err := a.loadOnly(c.Only); err != nil {
		return err
	}
	settings := a.config
	lanes := map[string]bool{}
	for _, w := range settings.Workers {
		lanes[w.Placed.Lane] = true
	}
	for _, warning := range settings.Warnings {
		a.note("%s: warning: %s", settings.Path, warning)
	}
	a.print(struct {
		Config  string `json:"config"`
		Workers int    `json:"workers"`
		Lanes   int    `json:"lanes"`
		Cron    int    `json:"cron_entries"`
	}{settings.Path, len(settings.Workers), len(lanes), len(settings.Scheduler.Cron)}, "%s is valid: %s in %s, %s",
		settings.Path, term.Count(len(settings.Workers), "worker"), term.Count(len(lanes), "lane"), term.Count(len(settings.Scheduler.Cron), "cron entry"))
	return nil
}
