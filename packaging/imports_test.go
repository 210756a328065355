package packaging_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLibraryLinksNoMetricsConfigOrCommandLineCode(t *testing.T) {
	t.Parallel()
	linked := checkout(t).run("go", "list", "-deps", "./store", "./worker", "./scheduler", "./scheduler/schedulertest")
	require.Contains(t, linked, "modernc.org/sqlite\n")
	for path := range strings.Lines(linked) {
		require.NotRegexp(t, `prometheus|yaml|kong|x/term|testify|laneway/cmd/|laneway/scheduler/admin`, path)
	}
}

func TestImportsGoOnlyDown(t *testing.T) {
	t.Parallel()
	// The table in docs/architecture.md, beneath the folders that use it.
	layers := []string{"packaging", "examples", "cmd", "scheduler", "worker", "lb", "store", "migrations"}
	layerOf := func(path string) int {
		top, _, _ := strings.Cut(strings.TrimPrefix(path, module+"/"), "/")
		require.Contains(t, layers, top, "%s is in no layer", path)
		return slices.Index(layers, top)
	}
	checked := 0
	for line := range strings.Lines(checkout(t).run("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		paths := strings.Fields(line)
		layer := layerOf(paths[0])
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, module) {
				require.GreaterOrEqual(t, layerOf(imported), layer, "%s imports %s", paths[0], imported)
				checked++
			}
		}
	}
	require.NotZero(t, checked)
}
