package schedulertest

import (
	"fmt"
	"io"
	"log/slog"
	"sync"
	"testing"
	"time"
)

// maxLogLines keeps a runaway chain from burying the failure that reports it.
const maxLogLines = 500

// A testLog writes the scheduler's lines to a test's log, with the times of the fake clock.
type testLog struct {
	logger *slog.Logger

	mu    sync.Mutex
	out   io.Writer
	lines int
}

func newTestLog(t testing.TB, now func() time.Time) *testLog {
	l := &testLog{out: t.Output()}
	l.logger = slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{
		ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
			if len(groups) == 0 && attr.Key == slog.TimeKey && attr.Value.Kind() == slog.KindTime {
				attr.Value = slog.TimeValue(now())
			}
			return attr
		},
	}))
	return l
}

func (l *testLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch l.lines++; {
	case l.lines <= maxLogLines:
		return l.out.Write(line)
	case l.lines == maxLogLines+1:
		_, _ = fmt.Fprintf(l.out, "(the scheduler's log ends after %d lines; for all of it, set the config's Logger)\n", maxLogLines)
	}
	return len(line), nil
}

// close drops what a hung handler logs later, because writing to a finished test's log panics.
func (l *testLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out = io.Discard
}
