package config

import "path/filepath"

// Resolve finds a path that a config gives: a relative one starts from dir.
func Resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
