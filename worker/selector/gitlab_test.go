package selector_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/laneway/laneway/worker/selector"
)

type gitlabWorker struct {
	Name     string   `json:"worker_name"`
	Category string   `json:"feature_category"`
	Urgency  string   `json:"urgency"`
	Boundary string   `json:"resource_boundary"`
	External bool     `json:"has_external_dependencies"`
	Tags     []string `json:"tags"`
}

type gitlabCase struct {
	Query   string   `json:"query"`
	Matches []string `json:"matches"`
}

func readGitLab[T any](t *testing.T, name string) (value T) {
	t.Helper()
	dir := os.Getenv("LANEWAY_GITLAB_DATA")
	if dir == "" {
		t.Skip("LANEWAY_GITLAB_DATA is not set")
	}
	data, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &value))
	return value
}

func assertGitLabAnswers(t *testing.T, workers []gitlabWorker, cases []gitlabCase) {
	t.Helper()
	all := make([]selector.Subject, len(workers))
	for i, w := range workers {
		all[i] = selector.Subject(w)
	}
	for _, c := range cases {
		assert.ElementsMatch(t, c.Matches, chosen(parse(t, c.Query), all), c.Query)
	}
}

func TestGitLabSpecGivesGitLabAnswers(t *testing.T) {
	spec := readGitLab[struct {
		Workers []gitlabWorker `json:"workers"`
		Valid   []gitlabCase   `json:"valid"`
		Invalid []string       `json:"invalid"`
	}](t, "selector_spec.json")
	require.Len(t, spec.Valid, 33)
	require.Len(t, spec.Invalid, 4)

	assertGitLabAnswers(t, spec.Workers, spec.Valid)
	for _, text := range spec.Invalid {
		_, err := selector.Parse(text)
		assert.ErrorContains(t, err, "column", text)
	}
}

func TestGitLabProductionSelectorsGiveGitLabAnswers(t *testing.T) {
	cases := readGitLab[[]gitlabCase](t, "selectors_production.json")
	require.Len(t, cases, 21)
	assertGitLabAnswers(t, readGitLab[[]gitlabWorker](t, "workers.json"), cases)
}
