package schedulertest_test

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// A fakeTest records what the kit reports, where a real test would fail.
type fakeTest struct {
	testing.TB

	mu       sync.Mutex
	errors   strings.Builder
	log      strings.Builder
	cleanups []func()
}

func (f *fakeTest) add(to *strings.Builder, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	to.WriteString(text)
}

func (f *fakeTest) read(from *strings.Builder) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return from.String()
}

func (f *fakeTest) Errorf(format string, args ...any) {
	f.add(&f.errors, fmt.Sprintf(format+"\n", args...))
}

func (f *fakeTest) Fatalf(format string, args ...any) {
	f.Errorf(format, args...)
	runtime.Goexit()
}

func (f *fakeTest) Logf(format string, args ...any) { f.add(&f.log, fmt.Sprintf(format+"\n", args...)) }
func (f *fakeTest) Failed() bool                    { return f.read(&f.errors) != "" }
func (f *fakeTest) Cleanup(cleanup func())          { f.cleanups = append(f.cleanups, cleanup) }
func (f *fakeTest) Output() io.Writer               { return f }

func (f *fakeTest) Write(text []byte) (int, error) {
	f.add(&f.log, string(text))
	return len(text), nil
}

// pretend runs a test to its end, clean-up included, and returns its errors and its log.
func pretend(t *testing.T, test func(t testing.TB)) (errors, log string) {
	f := &fakeTest{TB: t}
	var body sync.WaitGroup
	body.Go(func() { test(f) })
	body.Wait()
	for _, cleanup := range slices.Backward(f.cleanups) {
		cleanup()
	}
	return f.read(&f.errors), f.read(&f.log)
}

// failure returns the errors of a test that must fail.
func failure(t *testing.T, test func(t testing.TB)) string {
	t.Helper()
	errors, _ := pretend(t, test)
	require.NotEmpty(t, errors, "the test passed")
	return errors
}
