package scenario

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qflow/internal/config"
)

// Find lists the files that paths name, and the scenarios under the folders
// that they name. Files of JSON Lines count among those only withLines.
func Find(paths []string, withLines bool) (files []string, err error) {
	for _, root := range paths {
		if info, err := os.Stat(root); err != nil {
			return nil, err
		} else if !info.IsDir() {
			files = append(files, root)
			continue
		}
		before := len(files)
		err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
			path := filepath.Join(root, name)
			if err == nil && !entry.IsDir() && (withLines && isLines(path) || isScenario(path)) {
				files = append(files, path)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		if len(files) == before {
			return nil, fmt.Errorf("there is no scenario under %s: those are .json files with Cases, or with --flow also .jsonl files", root)
		}
	}
	return files, nil
}

// isLines reports whether a file has a message or a case on each line, by its name.
func isLines(path string) bool {
	return slices.Contains([]string{".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(path)))
}

// isScenario passes over the flows and parts that lie beside scenarios. Any
// other JSON file counts, so that a broken scenario is reported, not skipped.
func isScenario(path string) bool {
	if !strings.EqualFold(filepath.Ext(path), ".json") {
		return false
	}
	file, _ := new(config.Decoder).ReadFile(path)
	has := func(key string) bool { return file.Member(key).Kind() != config.Absent }
	return has("Cases") || !slices.ContainsFunc([]string{"Node", "Persister", "LinkName", "$schema"}, has)
}
