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

// standardInput is the path that stands for it. It has JSON Lines.
const standardInput = "-"

// Find lists the files that paths name, and the scenarios under the folders
// that they name. Files of JSON Lines count among those only withLines.
func Find(paths []string, withLines bool) (files []string, err error) {
	for _, root := range paths {
		if info, err := os.Stat(root); err != nil || !info.IsDir() || root == standardInput {
			files = append(files, root) // reading it will tell what is wrong
			continue
		}
		before := len(files)
		err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
			path := filepath.Join(root, name)
			if err == nil && name != "." && strings.HasPrefix(entry.Name(), ".") { // .git, .vscode, and macOS's ._ files
				if entry.IsDir() {
					return fs.SkipDir
				}
			} else if err == nil && !entry.IsDir() && (withLines && IsLines(path) || isScenario(path)) {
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

// IsLines reports whether a file has a message or a case on each line, by its name.
func IsLines(path string) bool {
	return path == standardInput || slices.Contains([]string{".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(path)))
}

// isScenario passes over the flows and parts that lie beside scenarios. Any
// other JSON file counts, so that a broken scenario is reported, not skipped.
func isScenario(path string) bool {
	if !strings.EqualFold(filepath.Ext(path), ".json") {
		return false
	}
	file, _ := new(config.Decoder).ReadFile(path)
	return !isFlow(file)
}

// isFlow reports whether a file holds a flow, one of its parts, or their schema.
func isFlow(file config.Value) bool {
	return !file.Has("Cases") && slices.ContainsFunc([]string{"Node", "Persister", "LinkName", "$schema"}, file.Has)
}
