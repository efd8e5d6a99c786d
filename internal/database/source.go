package database

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strings"

	"qflow/internal/sqltext"
)

// A Source says where a database is, and who logs in.
type Source struct {
	Dialect sqltext.Dialect
	// Username and Password replace those of the URI, where they are set.
	Username, Password string
	// Dir is where the relative path of a SQLite file starts.
	Dir string

	server url.URL
	path   string
}

// ParseURI reads postgres://, mysql://, sqlite:path and their jdbc: forms. Its
// errors quote nothing of the URI, which may hold a password.
func ParseURI(uri string) (Source, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(uri), ":")
	if strings.EqualFold(scheme, "jdbc") {
		scheme, rest, _ = strings.Cut(rest, ":")
	}
	switch strings.ToLower(scheme) {
	case "postgres", "postgresql":
		return parseServer(sqltext.PostgreSQL, "postgres:"+rest)
	case "mysql", "mariadb":
		return parseServer(sqltext.MySQL, "mysql:"+rest)
	case "sqlite", "sqlite3":
		path := strings.TrimPrefix(strings.TrimPrefix(rest, "file:"), "//")
		if path == "" || path == ":memory:" || strings.Contains(path, "?") {
			return Source{}, errors.New("write the path of a database file after sqlite:, with no options, as in sqlite:data/shop.db")
		}
		return Source{Dialect: sqltext.SQLite, path: path}, nil
	}
	return Source{}, errors.New("write postgres://host/database, mysql://host/database or sqlite:path")
}

var loginOption = regexp.MustCompile(`(^|&)(user|password)=[^&]*`)

func parseServer(dialect sqltext.Dialect, uri string) (Source, error) {
	u, err := url.Parse(uri)
	if err == nil {
		_, err = url.ParseQuery(u.RawQuery)
	}
	// An @ further on means that part of a password was read as the host, which errors show.
	if err != nil || u.Opaque != "" || u.Fragment != "" || strings.Contains(u.Path+loginOption.ReplaceAllString(u.RawQuery, ""), "@") {
		return Source{}, errors.New("write scheme://user@host:port/database; give a password in Password, or percent-encode it")
	}
	return Source{Dialect: dialect, server: *u}, nil
}

// login gives the user, the password, and the URI's other options.
func (s Source) login() (user, password string, options url.Values) {
	options = s.server.Query()
	inURI, _ := s.server.User.Password()
	user = cmp.Or(s.Username, s.server.User.Username(), take(options, "user"))
	password = cmp.Or(s.Password, inURI, take(options, "password"))
	return user, password, options
}

// take removes an option, and returns its value.
func take(options url.Values, name string) string {
	defer options.Del(name)
	return options.Get(name)
}
