package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/laneway/laneway/worker"
)

// A profile is a worker's declaration.
type profile struct {
	Name string `json:"worker_name"`
	worker.Attributes
}

// loadWorkers reads GitLab's workers from a folder, or generates some if there is none.
func loadWorkers(folder string) (workers []*profile, source string, err error) {
	if folder == "" {
		return generateWorkers(), "generated", nil
	}
	path := filepath.Join(folder, "workers.json")
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, "", err
	}
	if err := json.Unmarshal(text, &workers); err != nil {
		return nil, "", fmt.Errorf("%s: %w", path, err)
	}
	if len(workers) == 0 {
		return nil, "", fmt.Errorf("%s lists no workers", path)
	}
	for _, w := range workers {
		w.Idempotent = false // no job may be merged away
	}
	return workers, "GitLab's", nil
}

// generateWorkers makes as many of each kind as GitLab has, in categories of uneven size.
func generateWorkers() (workers []*profile) {
	categories := rand.NewZipf(rand.New(rand.NewPCG(0, 0)), 1.1, 2, 58)
	for _, kind := range kinds() {
		for range kind.workers {
			w := &profile{fmt.Sprintf("worker_%03d", len(workers)), kind.example}
			w.Category = fmt.Sprintf("category_%02d", categories.Uint64())
			workers = append(workers, w)
		}
	}
	return workers
}
