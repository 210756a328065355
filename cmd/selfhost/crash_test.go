//go:build unix

package main

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/laneway/laneway/store"
)

// heldConfig has a worker whose jobs note their start, and then run until the file "release" exists.
// With no retries, any attempt that counted would end its job as dead.
const heldConfig = `
workers:
  held:
    feature_category: test
    retries: 0
    command: echo "attempt $LANEWAY_ATTEMPT" >> starts; until [ -e release ]; do sleep 0.05; done
  quick: {feature_category: test, command: [cat]}
`

func TestKilledServersJobRunsAgainWithNoRetrySpent(t *testing.T) {
	t.Parallel()
	for _, successor := range []string{"restart", "stand-by"} {
		t.Run(successor, func(t *testing.T) {
			r := newRig(t, heldConfig)
			first := r.serve()
			if successor == "stand-by" {
				r.serve().untilSaid("standing by")
			}
			r.run("enqueue", "held")
			r.untilLines("starts", 1)

			first.signal(syscall.SIGKILL)
			first.wait()
			killed := time.Now()
			if successor == "restart" {
				r.serve()
			}
			assert.Equal(t, []string{"attempt 1", "attempt 1"}, r.untilLines("starts", 2))
			t.Log("it ran again after", time.Since(killed))

			r.write("release", "")
			job := r.untilState(1, "done")
			assert.Equal(t, 1, job.Attempts)
			assert.Empty(t, job.Failures)
		})
	}
}

func TestFrozenServerKeepsItsJobs(t *testing.T) {
	r := newRig(t, heldConfig+"  witness: {extends: quick}\n")
	frozen := r.serve("--only", "held")
	r.run("enqueue", "held")
	r.untilLines("starts", 1)
	r.serve().untilSaid("standing by")

	// Frozen inside a transaction, it would hold up every writer; the job is as safe then, but nothing could show it.
	r.until("it is frozen between transactions", func() bool {
		frozen.signal(syscall.SIGSTOP)
		if r.start(r.command("selfhost", "enqueue", "witness", "--in", "2500ms")).wait() == 0 {
			return true
		}
		frozen.signal(syscall.SIGCONT)
		return false
	})
	// The stand-by has looked for dead owners several times by the time that it runs this.
	r.untilState(2, "done")
	assert.Equal(t, "attempt 1\n", r.read("starts"))
	assert.Equal(t, store.Running, r.job(1).State)

	frozen.signal(syscall.SIGCONT)
	r.write("release", "")
	assert.Zero(t, r.untilState(1, "done").Crashes)
	frozen.untilSaid("worker=held id=1 .*outcome=done")
	assert.Equal(t, "attempt 1\n", r.read("starts"))
}

func TestRetryNeverOverlapsACommandThatTheKilledServerLeft(t *testing.T) {
	r := newRig(t, `
workers:
  writer:
    feature_category: test
    command: |
      if mkdir first 2>/dev/null; then
        trap '' TERM HUP PIPE
        while :; do echo old >> log; sleep 0.005; done &
        echo $! > child
        wait
      fi
      echo new >> log
      sleep 0.3
`)
	first := r.serve()
	r.serve().untilSaid("standing by")
	r.run("enqueue", "writer")
	child := r.untilLines("child", 1)[0]
	r.untilLines("log", 3)

	first.signal(syscall.SIGKILL)
	r.untilState(1, "done")
	_, after, found := strings.Cut(r.read("log"), "new\n")
	require.True(t, found)
	assert.Empty(t, after, "the first command's child wrote after the second command began")
	assert.False(t, r.lives(child))
}

func TestJobThatKillsItsServerEndsDead(t *testing.T) {
	r := newRig(t, `
crash_limit: 1
workers:
  poison: {feature_category: test, command: kill -9 $PPID; sleep 60}
`)
	r.run("enqueue", "poison")
	crashes := 0
	r.until("a server outlives the job", func() bool {
		status := r.start(r.command("selfhost", "serve", "--drain")).wait()
		if status != 0 {
			crashes++
		}
		return status == 0 && r.job(1).State == store.Dead
	})
	assert.Equal(t, 3, crashes, "two crashes make it a suspect, and the limit allows one more")
	assert.Contains(t, r.job(1).Error, "crash")
}
