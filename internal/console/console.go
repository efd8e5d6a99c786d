// Package console holds the page that shows a daemon to its operator. The page
// reads the admin server's JSON API, and loads nothing from elsewhere.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"strings"
)

//go:embed page
var files embed.FS

var page, _ = fs.Sub(files, "page") // it fails only for a malformed name

// Handler serves the page and its parts.
func Handler() http.Handler { return http.FileServerFS(page) }

// Has reports whether a URL's path is that of the page or one of its parts.
func Has(path string) bool {
	_, err := fs.Stat(page, strings.TrimPrefix(path, "/"))
	return path == "/" || err == nil
}
