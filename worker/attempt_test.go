package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/laneway/laneway/lb"
	"github.com/laneway/laneway/store"
)

func TestWaitForAReplicaGoesByUrgency(t *testing.T) {
	for urgency, want := range map[Urgency]time.Duration{
		High: 500 * time.Millisecond, Low: 1500 * time.Millisecond, Throttled: 1500 * time.Millisecond,
	} {
		handler := Define[int]("w", Attributes{Urgency: urgency, Consistency: lb.Sticky}).Handle(nil)
		a := &attempt{Handler: handler, claim: new(store.Claim)}
		assert.Equal(t, want, a.replicaRequest().Wait, urgency)
	}
}
