package admin

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/laneway/laneway/scheduler"
)

func TestStuckReadFailsTheScrapeAndIsNotRepeated(t *testing.T) {
	var reads atomic.Int64
	unstuck := make(chan struct{})
	c := &collector{families: newMetricFamilies(), patience: 20 * time.Millisecond, reading: make(chan struct{}, 1)}
	c.read = func(context.Context) (*scrape, error) {
		reads.Add(1)
		<-unstuck
		return &scrape{Overview: new(scheduler.Overview)}, nil
	}
	registry := prometheus.NewRegistry()
	require.NoError(t, registry.Register(c))
	for range 3 {
		_, err := registry.Gather()
		require.ErrorContains(t, err, "no answer within 20ms")
	}
	require.LessOrEqual(t, reads.Load(), int64(1))

	close(unstuck)
	c.patience = time.Minute
	_, err := registry.Gather()
	require.NoError(t, err)
}
