package scheduler

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestDefaultShutdownFitsInDockersTenSeconds(t *testing.T) {
	grace := Config{}.complete().ShutdownGrace
	assert.Equal(t, 8*time.Second, grace)
	assert.Less(t, grace+lastWait, 10*time.Second)
}
