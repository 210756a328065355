package admin

import _ "embed" // for the rules

//go:embed alerts.yml
var alertRules string

// AlertRules returns a Prometheus rule file for the metrics of [NewCollector].
func AlertRules() string { return alertRules }
